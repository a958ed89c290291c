"""Add results to a user's table. The command line and the web page's upload both come through here."""

from app.files.jobs import AnnotateJob, Job, NormalizeJob, Service
from app.files.output import output_format, refuse_same_file
from app.files.results import Summary, add_results, open_input

__all__ = [
    "AnnotateJob",
    "Job",
    "NormalizeJob",
    "Service",
    "Summary",
    "add_results",
    "open_input",
    "output_format",
    "refuse_same_file",
]
