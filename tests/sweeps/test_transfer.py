from pathlib import Path

from covey.sweeps.plan import Trial
from covey.sweeps.transfer import pack, unpack


def test_another_machine_is_sent_the_code_the_data_the_weights_and_the_run_so_far(tmp_path, monkeypatch):
    home, away = tmp_path / "home", tmp_path / "away"
    sent = ["my_tasks/__init__.py", "my_tasks/search.py", "my_network.py", "data/main.hdf5"]
    others = ["small/checkpoint.safetensors", "run/checkpoint.safetensors"]
    kept = ["my_tasks/notes.txt", "small/policy.onnx", "run/.curves.csv.partial", "unrelated.py"]
    unpack({name: name.encode() for name in sent + others + kept}, home)
    monkeypatch.chdir(home)
    monkeypatch.syspath_prepend(home)
    asked = {"task": "my_tasks.search:Search", "dataset": "data", "init_from": str(home / "small")}
    asked["settings"] = {"network": "my_network:Wide"}
    config, files = pack(Trial(Path("run"), asked))
    unpack(files, away)
    assert sorted(content.decode() for content in files.values()) == sorted(sent + others)
    assert (away / config["dataset"] / "main.hdf5").is_file()
    assert not Path(config["init_from"]).is_absolute()
    assert (away / config["init_from"] / "checkpoint.safetensors").read_text() == others[0]
