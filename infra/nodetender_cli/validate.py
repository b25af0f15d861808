"""`nodetender validate`: every fault of a settings file at once. It calls nothing."""

from argparse import Namespace

from nodetender.errors import SettingsError
from nodetender.settings import file as settings_file
from nodetender.settings.contradictions import contradictions
from nodetender.settings.faults import InvalidSettings
from nodetender_cli import terminal


def run(arguments: Namespace) -> bool:
    path = arguments.file or arguments.config or settings_file.default_path() or settings_file.DEFAULT_PATH
    try:
        faults = tuple(contradictions(settings_file.load(path, arguments.cluster)))
    except InvalidSettings as invalid:
        faults = invalid.faults
    if arguments.json:
        terminal.as_json({"file": path, "valid": not faults, "faults": faults})
    else:
        for line in [fault.line(path) for fault in faults] or [f"{path} is valid."]:
            terminal.say(line)
    if faults:
        raise SettingsError(f"{path} has {len(faults)} {'faults' if faults[1:] else 'fault'}")
    return True
