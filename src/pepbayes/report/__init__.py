"""Results for other people and programs: a page to read, and tables to take elsewhere."""

from pepbayes.report.tables import export_table, format_table
from pepbayes.report.write import write_report

__all__ = ["export_table", "format_table", "write_report"]
