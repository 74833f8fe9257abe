"""The rows that episodes have beyond their steps, such as each one's last observation."""

from trajcode.archive.reader import Reader
from trajcode.columns import Steps
from trajcode.formats.folder.log_members import POOLED
from trajcode.formats.pools import pool_name, whole_pool

#: Before a column's name, it names the member that holds those rows.
LAST = "last/"


def last_rows(reader: Reader) -> Steps:
    """A row an episode, for each column that has one in every episode."""
    members, found = reader.members(), {}
    for pool in dict.fromkeys(pool_name(name) for name in members if name.startswith(LAST)):
        rows = whole_pool(members, pool)
        if rows is not None and len(rows) == reader.n_episodes:
            found[pool.removeprefix(LAST).removesuffix(POOLED)] = rows
    return found
