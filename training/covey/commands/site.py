"""`covey site`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.commands.options import SITE_HELP, Overwrite
from covey.errors import InputError


def command(
    file: Annotated[Path, Argument(metavar="FILE", help=SITE_HELP)],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    map_file: Annotated[
        Path | None, Option("--map", metavar="FILE.html", help="Draw the site in this page.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show what is read from a site's files."""
    from covey.files import check_output_file
    from covey.sites.site import load_site
    from covey.sites.summary import as_object, listing

    if map_file:
        if map_file.suffix.lower() != ".html":
            raise InputError(f"--map takes a file ending in .html, not {map_file}")
        check_output_file(map_file, overwrite)
    site = load_site(file)
    if map_file:
        from covey.reports.site_page import write_site_page

        write_site_page(map_file, site)
    if as_json:
        print(json.dumps(as_object(site)))
    else:
        print(listing(site) + (f"\nmap: {map_file}" if map_file else ""))
