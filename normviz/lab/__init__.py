"""Exercises in OpenCL C, and bug hunts that need no typing."""

from normviz.lab.course import EXERCISES
from normviz.lab.exercise import Exercise, Trial
from normviz.lab.hunts import HUNTS, Hunt
from normviz.lab.marking import Attempt, Result, mark

__all__ = ["EXERCISES", "HUNTS", "Attempt", "Exercise", "Hunt", "Result", "Trial", "mark"]
