"""The library behind `rodeo evaluate` and `rodeo grade`: agents' figures as rows, and as pages of feedback."""

from rodeo_agents.grading.assessment import COLUMNS, Assessment, Assessor, gap_in_words
from rodeo_agents.grading.course import Submission, fresh_copy, submissions_in
from rodeo_agents.grading.pages import class_page, feedback_page
from rodeo_agents.grading.processes import grade

__all__ = [
    "COLUMNS",
    "Assessment",
    "Assessor",
    "Submission",
    "class_page",
    "feedback_page",
    "fresh_copy",
    "gap_in_words",
    "grade",
    "submissions_in",
]
