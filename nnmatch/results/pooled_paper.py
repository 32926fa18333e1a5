"""Table 1, the flow, the risks and the report, over several imputations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nnmatch.display.flow import Flow
from nnmatch.display.risks import Risks
from nnmatch.display.summary import Facts
from nnmatch.display.table import p_value
from nnmatch.display.table_one import TableOne
from nnmatch.estimation.estimates import Estimate
from nnmatch.estimation.pooling import rubin
from nnmatch.estimation.risks import has_risks, on_scale
from nnmatch.results.effect import Effect
from nnmatch.results.facts import estimate_facts
from nnmatch.results.flow import flow
from nnmatch.results.report import analysis_values, included, write_page
from nnmatch.results.reproduction import pooled_call
from nnmatch.results.risks import risks
from nnmatch.results.table_one import mean_table
from nnmatch.support.blas import serial_blas
from nnmatch.support.spelling import option


class PooledPaper:
    """For a treatment effect, of two arms or of more."""

    imputations: tuple[Any, ...]

    @property
    def _degrees_if_complete(self) -> float:
        raise NotImplementedError

    def table_one(self, extra: Any = None, labels: Any = None, **options: Any) -> TableOne:
        """As in `Design.table_one`, with each figure's mean over the imputations."""
        designs = [copy.design for copy in self.imputations]
        tables = [design.table_one(extra, labels, **options) for design in designs]
        notes, names = [f"Figures are means over {len(tables)} imputations."], tables[0]._labels
        for note in designs[0].notes:
            if note.kind == "imputed" and note.facts:
                counts = "; ".join(f"{names[name]}, {rows.total:,}" for name, rows in note.facts)
                notes.append(f"Values imputed: {counts}.")
        return mean_table(tables, " ".join(notes))

    def flow(self) -> Flow:
        """As in `Design.flow`. If the imputations lose different rows, it is that of the first."""
        first, *others = (flow(copy.design) for copy in self.imputations)
        if all(other.steps == first.steps for other in others):
            return first
        left = [each.steps[-1].remaining for each in (first, *others)]
        note = (
            f"These counts are for the first of {len(left)} imputations. Among them all, "
            f"{min(left):,} to {max(left):,} rows reach the analysis."
        )
        return replace(first, notes=(*first.notes, note))

    def risks(self) -> Risks:
        """As in `Effect.risks`, with each figure pooled by Rubin's rules."""
        copies = [(effect.design, effect._analysis) for effect in self._leading]
        return risks(copies, self._contrasts, self._combined)

    @serial_blas()
    def report(
        self, path: Any = None, *, schemes: Any = None, call: str | None = None, include: Any = None
    ) -> str:
        """One self-contained HTML page; see `nnmatch.report`. It compares no other schemes."""
        if schemes is not None and len(schemes):
            raise ValueError(
                f"A report on imputations compares no other schemes; leave out {option('schemes')}."
            )
        if type(self._leading[0]) is not Effect:
            raise ValueError(
                "There is no report of pooled survival or quantile effects; use summary(), or the "
                "report of one imputation's curves."
            )
        pooled: Any = self
        sections, facts, first = included(include), pooled.to_dict(), self._leading[0]
        plan, analysis, count = first.design, first._analysis, len(self.imputations)
        values = analysis_values(
            plan, analysis, self._contrasts, facts, facts.get("effects", [facts])
        )
        values |= {
            "n_imputations": count,
            "risks": self.risks() if has_risks(analysis) else None,
            "p_all_equal": p_value(pooled.p_value),
            "balance": pooled.balance(),
            "table_one": self.table_one(),
            "flow": self.flow(),
            "schemes": None,
            **sections,
            "call": call or pooled_call(plan, analysis, values["options"], count),
        }
        return write_page("report.html", plan, values, path)

    def _risk_facts(self) -> Facts:
        """A 0/1 outcome's contrasts; the mean of their limits would be too narrow."""
        effects, facts = self._leading, {}
        for scale in ("difference", "ratio") if has_risks(effects[0]._analysis) else ():
            copies = [
                on_scale(e._analysis, e._contrast.arm, e._contrast.reference, scale)
                for e in effects
            ]
            found = self._combined(copies)
            facts[f"risk_{scale}"] = found and estimate_facts(found)
        return facts

    def _combined(self, copies: Sequence[Estimate | None]) -> Estimate | None:
        defined = [copy for copy in copies if copy is not None]
        if len(defined) < len(copies):
            return None
        return rubin(defined, self._degrees_if_complete).estimate

    @property
    def _leading(self) -> list[Effect]:
        """Each imputation's effect, or that of its first arm."""
        return [copy if isinstance(copy, Effect) else copy._first for copy in self.imputations]

    @property
    def _contrasts(self) -> list[Any]:
        first = self.imputations[0]
        return (
            [first._contrast] if isinstance(first, Effect) else first._first._analysis.contrasts()
        )
