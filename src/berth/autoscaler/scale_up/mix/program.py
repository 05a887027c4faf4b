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
# Where only the numbers of nodes are whole, branching settles them sooner than cuts do.
_FEW_CUTS: dict[str, bool | int | float] = {
    "mip_allow_cut_separation_at_nodes": False,
    "mip_pool_soft_limit": 1,
    "mip_lp_age_limit": 1,
    "mip_heuristic_effort": 0.0,
    "mip_detect_symmetry": False,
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
        self._whole = np.zeros(0, dtype=np.int32)
        self._unsent: list[tuple[Ints, Floats, float, float]] = []
        self._rows = 0
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addVars(columns, np.zeros(columns), np.full(columns, np.inf))
        if whole:
            self.make_whole(self._columns)

    def make_whole(self, columns: ArrayLike, gap: float = 0.0) -> None:
        """Keeps these columns to whole numbers. A solve may then stop when within `gap`, a share, of the best."""
        self._whole = np.asarray(columns, dtype=np.int32)
        self._highs.changeColsIntegrality(len(self._whole), self._whole, np.ones(len(self._whole), dtype=np.uint8))
        options = _FEW_CUTS if len(self._whole) < len(self._columns) else {}
        for name, value in {**options, "mip_rel_gap": gap}.items():
            self._highs.setOptionValue(name, value)

    def add_columns(self, factors: Floats) -> None:
        """Adds a column for each line of `factors`, which gives its factors in the first rows."""
        self._send_rows()
        count, (columns, rows) = len(factors), factors.nonzero()
        starts = np.searchsorted(columns, np.arange(count)).astype(np.int32)
        zeros, values = np.zeros(count), factors[columns, rows]
        self._highs.addCols(
            count, zeros, zeros, np.full(count, np.inf), len(rows), starts, rows.astype(np.int32), values
        )
        self._columns = np.arange(len(self._columns) + count, dtype=np.int32)

    def bound_columns(self, most: Floats) -> None:
        """Sets the upper bounds of the first columns."""
        self._highs.changeColsBounds(len(most), self._columns[: len(most)], np.zeros(len(most)), most)

    def add_totals(self, groups: Ints) -> Ints:
        """Adds a column for the sum of each group of the first columns, and returns the new columns."""
        totals = len(self._columns) + np.arange(groups.max() + 1)
        self.add_columns(np.zeros((len(totals), 0)))
        for group, total in enumerate(totals.tolist()):
            members = np.flatnonzero(groups == group)
            self.add_row(np.append(members, total), np.append(np.ones(len(members)), -1), 0, 0)
        return totals

    def add_row(self, columns: ArrayLike, factors: ArrayLike, least: float = -np.inf, most: float = np.inf) -> int:
        values = np.asarray(factors, dtype=np.float64)
        self._unsent.append((np.asarray(columns, dtype=np.int64)[values != 0], values[values != 0], least, most))
        self._rows += 1
        return self._rows - 1

    def bound_row(self, row: int, least: float = -np.inf, most: float = np.inf) -> None:
        self._send_rows()
        self._highs.changeRowBounds(row, least, most)

    def minimise(self, costs: Floats) -> Floats | None:
        """The best solution found within the limits, if any. `costs` are those of the first columns."""
        self._send_rows()
        self._highs.changeColsCost(len(costs), self._columns[: len(costs)], costs)
        self._highs.run()
        if self._highs.getInfo().primal_solution_status != self._feasible:
            return None
        values = np.array(self._highs.getSolution().col_value)
        values[self._whole] = values[self._whole].round()
        return values

    @property
    def is_optimal(self) -> bool:
        return bool(self._highs.getModelStatus() == self._optimal)

    @property
    def duals(self) -> Floats:
        return np.array(self._highs.getSolution().row_dual)

    @property
    def floor(self) -> float:
        """The lower bound that the last solve proved. No cost may be negative."""
        info = self._highs.getInfo()
        if len(self._whole):
            return float(info.mip_dual_bound) if 0 < info.mip_dual_bound < np.inf else 0.0
        return float(info.objective_function_value) if self.is_optimal else 0.0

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
