"""The library behind `rodeo grade`: read a platform's download, mark each policy file, and write the results."""

from rodeo_agents.grading.downloads import read_download
from rodeo_agents.grading.gradebook import GRADES, Gradebook
from rodeo_agents.grading.marks import mark_each
from rodeo_agents.grading.running import Command
