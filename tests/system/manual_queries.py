"""Extracts the example SQL queries from docs/querying.md."""
import re
from pathlib import Path


def read_manual_queries() -> dict[str, str]:
    """Returns a map from each example's heading to its SQL, in page order."""
    page = (Path(__file__).resolve().parents[2] / "docs/querying.md").read_text()
    return dict(re.findall(r"^### ([^\n]+)\n.*?^```sql\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
