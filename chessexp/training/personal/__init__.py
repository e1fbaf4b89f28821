"""What one person's games tell: a model of them, and their rating."""
