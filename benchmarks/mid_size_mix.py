"""How far the node mix is above its lower bound for 100 to 3,000 pods, where one node is a large part of the cost."""

import argparse
from statistics import mean

from benchmarks.node_mix import checked_cost, replicas, timed_plan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, action="append")
    parser.add_argument("--seeds", type=int, nargs=2, default=(11, 20), metavar=("FIRST", "LAST"))
    parser.add_argument("--distinct", action="store_true", help="give every pod requests of its own")
    arguments = parser.parse_args()
    for count in arguments.pods or (100, 300, 1000, 3000):
        costs, gaps, times = [], [], []
        for seed in range(arguments.seeds[0], arguments.seeds[1] + 1):
            pods = replicas(seed, count, arguments.distinct)
            plan, spent = timed_plan(pods)
            costs.append(checked_cost(plan, pods))
            assert plan.mix.lower_bound <= costs[-1] + 1e-6
            gaps.append(max(costs[-1] / plan.mix.lower_bound - 1, 0))
            times.append(spent)
        print(
            f"{count:,} pods: {mean(gaps):.1%} above the bound on average and {max(gaps):.1%} at most, "
            f"mean cost {mean(costs):.3f}, {mean(times):.1f} CPU-s on average and {max(times):.1f} at most; "
            f"by seed {' '.join(f'{gap:.1%}' for gap in gaps)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
