"""Making sure that a job is trained by the very functions that its id stands for."""

from contextlib import suppress

from sgdrun.errors import InputError
from sgdrun.methods import plugins
from sgdrun.methods.own import restore_built_ins
from sgdrun.methods.parts import own_functions
from sgdrun.runner.job import Job


def _is_in_place(job: Job) -> bool:
    with suppress(InputError):  # a name that is not registered here
        return not job.reusable or tuple(map(plugins.identity, own_functions(job.config))) == job.identities
    return False


def put_in_place(job: Job) -> None:
    """In a worker, which has not seen the job's plugins yet, or has served others since."""
    with plugins.one_at_a_time:
        if _is_in_place(job):
            return
        restore_built_ins(job.config)
        for plugin in job.plugins:
            plugins.load(plugin)
        if not _is_in_place(job):
            raise InputError(
                f"{', '.join(plugin.path for plugin in job.plugins)}: on this worker the plugin's functions read"
                " other values, as from a file, the environment or an unseeded generator. Make those values keys."
            )


def check_in_place(job: Job) -> None:
    if not _is_in_place(job):
        raise InputError(
            "meanwhile the worker was given another plugin with a method of the same name. Run the two commands"
            " one after the other, or rename a method."
        )


def is_repeatable(job: Job) -> bool:
    """Not if a plugin's function keeps a state outside the run, which then depends on the runs before it."""
    return not job.plugins or not any(map(plugins.has_changed, own_functions(job.config)))
