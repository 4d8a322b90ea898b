"""The report on searches and sweeps: its tables, and the page that shows them."""

from nas.report.page import write_report
from nas.report.tables import Tables, read_tables

__all__ = ["Tables", "read_tables", "write_report"]
