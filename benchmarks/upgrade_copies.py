"""Upgrades of one tight cluster, and of independent copies of it side by side, which should take about as long."""

import argparse
import time

from benchmarks.tight_cluster import POOL, objects
from benchmarks.upgrade import cluster_of
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.settings import Settings
from berth.upgrade.strategies.catalog import STRATEGIES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--copies", type=int, action="append")
    parser.add_argument("--shared-pools", action="store_true", help="keep the copies apart by node selectors alone")
    parser.add_argument("--profile", action="append", choices=STRATEGIES)
    arguments = parser.parse_args()
    strategies = [STRATEGIES[name] for name in arguments.profile or ["fastest"]]
    for copies in arguments.copies or (1, 4):
        cluster = cluster_of(objects(arguments.seed, copies, arguments.shared_pools))
        start = time.process_time()
        plan = plan_upgrade(cluster, Settings(pool_label=POOL), strategies)
        spent = time.process_time() - start
        for each in plan.profiles:
            times = f"{each.seconds} s, bound {each.lower_bound_seconds:.0f} s, in the order of {each.order_of}"
            print(f"copies {copies} {each.profile:17} {times}; {len(each.steps)} of {len(plan.nodes)} nodes")
        print(f"copies {copies} {spent:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
