"""Print benchmarks as Markdown tables: `python -m batchcast.experiments.benchmarks [NAME...]`."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from batchcast.experiments import benchmarks


def main(names: list[str]) -> None:
    if not os.environ.get("BATCHCAST_DATA"):
        sys.exit("error: set BATCHCAST_DATA to the folder that holds the logs; see docs/performance.md")
    found = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    for name in set(names) - set(found):
        sys.exit(f"error: there is no benchmark {name!r}; choose from {', '.join(found)}")
    for name in names or found:
        if measure := getattr(import_module(f"{benchmarks.__name__}.{name}"), "measure", None):
            print(f"\n### {name}\n\n| case | measured | target |\n|---|--:|---|")
            for row in measure(Path(os.environ["BATCHCAST_DATA"]).resolve()):
                value = f"{row['value']:,.0f}" if row["value"] >= 100 else f"{row['value']:.3g}"
                print(f"| {row['case']} | {value} {row['unit']} | {row['target']} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
