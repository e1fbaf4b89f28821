"""From judged runs to a report."""
