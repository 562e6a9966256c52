"""Results for other people and programs: a page to read, and tables to take elsewhere."""

from pepbayes.report.tables import export_table, format_table

__all__ = ["export_table", "format_table"]
