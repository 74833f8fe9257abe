"""Two questions about a log: does it fit this model, and what is its entropy rate?"""

from typing import Any

from trajcode.errors import InputError
from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source, require_source
from trajcode.roles import NamedRoles
from trajcode.studies.log_input import read_log
from trajcode.theory.goodness import GoodnessOfFit, judge
from trajcode.theory.pricing import PricedLog, price
from trajcode.theory.rate_estimate import EntropyRate, estimate_rate


def goodness_of_fit(source: Source, steps: Any, roles: NamedRoles | None = None) -> GoodnessOfFit:
    """Test whether a log was drawn from a source.

    `source` is the model with its policy. `steps` is a table of steps, or the path of a log; only
    the states are needed, and rows with a missing cell are left out. `roles` maps a role to its
    column, where the name does not tell.

    The result has `.p_value`, `.fits` (at level 0.001), `.parts` (a p-value each for the policy,
    rewards, transitions, starts, endings and memory), `.wrong` (the parts that are rejected) and
    `.misfits` (the states and actions that are most at odds with the model).
    """
    source = require_source(source, "goodness_of_fit")
    return judge(priced_steps(source, read_log(steps, roles, source)))


def entropy_rate(steps: Any, roles: NamedRoles | None = None) -> EntropyRate:
    """Estimate the entropy rate of a log's states, actions and rewards, in bits a step.

    `steps` is a table of steps, or the path of a log. It needs states or actions, and any of the
    three columns that it lacks adds nothing. `roles` maps a role to its column, where the name
    does not tell.

    The result has `.estimate`, which is corrected for the bias of a short log; `.low` and `.high`,
    the ends of a 95% interval; and `.memory`, the number of earlier steps on which a step was
    found to depend.
    """
    return estimate_rate(read_log(steps, roles))


def priced_steps(source: Source, log: Log) -> PricedLog:
    """The log's complete rows, read in the way that is kindest to the source."""
    log = log.only(log.complete)
    if len(log) == 0:
        raise InputError("the log has no steps")
    return price(source, log, likeliest=True)
