"""The real command, run in this process: much cheaper than `helpers.cli` where the process does not matter."""

import json
import logging

from click.testing import CliRunner

from sgdrun.cli import cli


def invoke(*arguments, status=0):
    logger = logging.getLogger("sgdrun")
    handlers, level = logger.handlers, logger.level
    try:
        done = CliRunner().invoke(cli, [str(each) for each in arguments], catch_exceptions=False)
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
    assert done.exit_code == status, done.output
    return done


def invoke_json(*arguments, **options):
    return [json.loads(line) for line in invoke(*arguments, "--json", **options).stdout.splitlines()]
