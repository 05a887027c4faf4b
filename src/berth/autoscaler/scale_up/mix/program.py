"""Linear and integer programs on HiGHS, with one thread and limits on work, not time, so that answers repeat."""

import numpy as np
from numpy.typing import ArrayLike

from berth.cluster.index.arrays import Floats, Ints

_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "threads": 1,
    "parallel": "off",
    "simplex_iteration_limit": 50_000,
    "mip_max_nodes": 200,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 1e-9,
    # On programs this small, these take longer than the search that they are meant to shorten.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
}
_WIDEST_RATIO = 1e4


class Program:
    """Minimises over columns that are not negative. Each solve starts from where the last one ended."""

    def __init__(self, columns: int, whole: bool = False) -> None:
        import highspy  # takes longer than most plans do

        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._optimal = highspy.HighsModelStatus.kOptimal
        self._feasible = highspy.SolutionStatus.kSolutionStatusFeasible
        self._columns = np.arange(columns, dtype=np.int32)
        self._whole = whole
        self._unsent: list[tuple[Ints, Floats, float, float]] = []
        self._rows = 0
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addVars(columns, np.zeros(columns), np.full(columns, np.inf))
        if whole:
            self._highs.changeColsIntegrality(columns, self._columns, np.ones(columns, dtype=np.uint8))

    def add_row(self, columns: ArrayLike, factors: ArrayLike, least: float = -np.inf, most: float = np.inf) -> int:
        values = np.asarray(factors, dtype=np.float64)
        self._unsent.append((np.asarray(columns, dtype=np.int64)[values != 0], values[values != 0], least, most))
        self._rows += 1
        return self._rows - 1

    def bound_row(self, row: int, least: float = -np.inf, most: float = np.inf) -> None:
        self._send_rows()
        self._highs.changeRowBounds(row, least, most)

    def minimise(self, costs: Floats) -> Floats | None:
        """The best solution found within the limits, if any."""
        self._send_rows()
        self._highs.changeColsCost(len(costs), self._columns, costs)
        self._highs.run()
        if self._highs.getInfo().primal_solution_status != self._feasible:
            return None
        values = np.array(self._highs.getSolution().col_value)
        return values.round() if self._whole else values

    @property
    def duals(self) -> Floats:
        return np.array(self._highs.getSolution().row_dual)

    @property
    def floor(self) -> float:
        """The lower bound that the last solve proved. No cost may be negative."""
        info = self._highs.getInfo()
        if self._highs.getModelStatus() == self._optimal:
            return float(info.objective_function_value)
        return float(info.mip_dual_bound) if self._whole and 0 < info.mip_dual_bound < np.inf else 0.0

    def _send_rows(self) -> None:
        if self._unsent:
            columns, factors, least, most = zip(*self._unsent, strict=True)
            starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
            self._highs.addRows(
                len(columns),
                np.array(least, dtype=np.float64),
                np.array(most, dtype=np.float64),
                int(starts[-1]),
                starts[:-1],
                np.concatenate(columns).astype(np.int32),
                np.concatenate(factors),
            )
            self._unsent = []


def scaled(costs: Floats) -> tuple[float, Floats]:
    """A unit, and the costs in it. One that dwarfs the rest is cut down, or they would drown in the tolerances.

    Lower costs keep a bound valid.
    """
    unit = min(float(costs.max()), float(costs[costs > 0].min(initial=np.inf)) * _WIDEST_RATIO) or 1.0
    return unit, costs.clip(max=unit) / unit
