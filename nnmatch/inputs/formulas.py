"""Models written as formulas, such as "~ bs(age, df=4) + sex * race"."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
lazy import formulaic
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils.variables import get_required_variables

from nnmatch.inputs.covariates import Covariates
from nnmatch.inputs.encoding import Column, Encoding
from nnmatch.inputs.gaps import describe_gaps
from nnmatch.inputs.study import Study
from nnmatch.support.arrays import Ints
from nnmatch.support.spelling import setting, some


def is_formula(model: Any) -> TypeGuard[str]:
    return isinstance(model, str) and "~" in model


@dataclass(frozen=True)
class Formula:
    """The right-hand side of a model. Every model has an intercept."""

    option: str  # that gave it
    text: str

    def __post_init__(self) -> None:
        if not self.text.lstrip().startswith("~"):
            raise self._error("has a left-hand side; start it at the ~")
        if not self.columns:
            raise self._error("names no column; list some after the ~")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        try:
            terms = formulaic.Formula(self.text)
            if not isinstance(terms, formulaic.SimpleFormula):
                raise self._error("has several parts; give one sum of terms")
            return tuple(sorted({name for term in terms for name in _columns_of(term)}))
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise self._error(f"cannot be read: {_first_line(error)}") from None

    def terms(
        self, study: Study, order: Ints | None = None, without: Collection[Hashable] = ()
    ) -> Covariates:
        """The model's columns, at the study's rows or in this `order` of them.

        Terms that involve a column in `without` are left out.
        """
        if gaps := study.gaps(self.option, self.columns):
            raise self._error(
                f"has missing values: {describe_gaps(gaps)}. Fill them in, or pass "
                f"{setting('missing', 'drop')}"
            )
        table = pd.DataFrame({name: _variable(study, name) for name in self.columns})
        try:
            with np.errstate(all="ignore"):
                matrix = formulaic.model_matrix(
                    self.text,
                    table if order is None else table.take(order).reset_index(drop=True),
                    context={},
                    na_action="ignore",
                )
        except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
            raise self._error(f"cannot be computed: {_first_line(error)}") from None
        left_out = [
            at
            for term, columns in matrix.model_spec.term_indices.items()
            if not _columns_of(term).isdisjoint(without)
            for at in columns
        ]
        matrix = matrix.drop(columns=matrix.columns[left_out]).drop(
            columns="Intercept", errors="ignore"
        )
        values = np.asfortranarray(matrix, np.float64)
        if len(undefined := matrix.columns[~np.isfinite(values).all(axis=0)]):
            raise self._error(f"is not a number in some rows, at {some(undefined)}; change it")
        encoding = Encoding(tuple(map(Column, matrix.columns))).within_limit()
        return Covariates(values, encoding, study.sample.runtime)

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"The formula {setting(self.option, self.text)} {problem}.")


def _columns_of(term: Any) -> set[str]:
    """The library's own list leaves out the arguments of bs(), poly() and the like."""
    names = set()
    for factor in term.factors:
        if factor.eval_method is factor.EvalMethod.LOOKUP:
            names.add(factor.expr)
        elif factor.eval_method is factor.EvalMethod.PYTHON:
            used = get_required_variables(factor.expr)
            values = (each.root for each in used if each.Role.VALUE in each.roles)
            names.update(str(name) for name in values if name not in TRANSFORMS)
    return names


def _variable(study: Study, name: Hashable) -> Any:
    """Numbers, or a category of the levels that occur; checked as any covariate is."""
    field, covariates = study.rows.field(name), study.covariates([name])
    covariates.require_columns("A formula")
    (column,) = covariates.encoding.columns
    if column.levels is None:
        return field.numbers
    codes, labels = field.levels
    return pd.Categorical.from_codes(codes, pd.Index(labels))


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0].rstrip(".")
