"""The cost of what surrounds the coders: sampling, pricing and fitting, and building tables."""

from collections.abc import Iterator

from sources import SOURCES, best_time, show

import trajcode as tc


def costs(source: tc.Source, count: int = 4_000_000) -> str:
    sampling, steps = best_time(lambda: source.sample(count, seed=0))
    pricing, _ = best_time(lambda: tc.information(source, steps))
    fitting, _ = best_time(lambda: tc.fit(steps))
    few = {role: column[:100] for role, column in steps.items()}

    def build_tables() -> None:
        fresh = tc.Source(source.mdp, source.policy)
        tc.decode(tc.encode(few, fresh, embed=False), fresh)

    building, _ = best_time(build_tables)
    rates = ", ".join(f"{count / seconds / 1e6:.1f}" for seconds in (sampling, pricing, fitting))
    return f"{rates} M steps/s; {building * 1e3:.0f} ms"


def figures() -> Iterator[tuple[str, str]]:
    for name, build in SOURCES.items():
        yield f"{name}: `sample`, `information`, `fit`; building both tables", costs(build())


if __name__ == "__main__":
    show(figures())
