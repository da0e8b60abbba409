"""What the report says about the environment files: where the variables went, and which flows will not see them."""

from collections.abc import Iterator
from pathlib import Path

from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.importers.draft import Draft


def environment_remarks(draft: Draft, environments: dict[Path, str], flows_folder: Path) -> Iterator[str]:
    """`environments` has each file, with the name that it would have had if that were free."""
    for path, wanted in environments.items():
        if from_os(path.stem) != wanted:
            yield f'There is already an environment "{wanted}", so the imported one is {_shown(path)}.'
    if not (draft.flows and environments):
        return
    path = next(iter(environments))
    name, default = from_os(path.stem), catalog_for().run_settings(flows_folder.resolve()).env
    if default not in (None, name):
        yield f'The imported flows have "env: {name}". A flow without "env" uses "{default}", also for those it needs.'
        yield f"To give such flows the imported variables, set run.env to {name} in klaus.config.yaml."
    if base := draft.base_variable:
        yield f"The URLs start with {{{{{base}}}}}, as in the collection."
        yield f"To test a Python app through klaus_app, set {base} to http://testserver in {_shown(path)}."


def _shown(path: Path) -> str:
    return shown_path(path.absolute(), Path.cwd())
