"""Batch evaluation: cases in, graded results and reports out."""

from .evaluation import Evaluation, evaluate
from .results import Result, Verdict
from .summary import Summary

__all__ = ["Evaluation", "Result", "Summary", "Verdict", "evaluate"]
