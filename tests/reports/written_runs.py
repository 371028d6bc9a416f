"""Run folders with known scores, written without training."""

import onnx
import tomli_w

import covey

SHIPPED = covey.Policy("coverage")


def write_run(folder, support, seed=0, steps=(100, 200), finished=True, **config):
    """A run whose curve climbs in a straight line to `support`."""
    folder.mkdir(parents=True)
    (folder / "config.toml").write_text(
        tomli_w.dumps({"task": "coverage", "algo": "ppo", "seed": seed} | config)
    )
    rows = [f"{step},{step / 100},{support * step / 200}" for step in steps]
    (folder / "curves.csv").write_text("\n".join(["step,seconds,eval/support", "50,0.5,", *rows]))
    if finished:
        model = onnx.load(SHIPPED.path)
        info = SHIPPED.info.model_copy(update={"score": {"support": support, "return": 40 * support}})
        onnx.helper.set_model_props(model, info.to_metadata())
        onnx.save(model, folder / "policy.onnx")
