"""The library behind `rodeo evaluate` and `rodeo grade`: agents' figures as rows, and as pages of feedback."""

from rodeo_agents.grading.assessment import Assessment, Assessor, gap_in_words
from rodeo_agents.grading.downloads import Student, name_order, read_download
from rodeo_agents.grading.pages import Marked, class_page, feedback_page
from rodeo_agents.grading.rows import COLUMNS, Marker, Outcome
