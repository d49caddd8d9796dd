"""The library behind `rodeo evaluate`: the score of one agent, or a row for each of several."""

from rodeo_agents.assessment.assessor import Assessment, Assessor, Row, gap_in_words
from rodeo_agents.assessment.rows import COLUMNS, Outcome, Runner
