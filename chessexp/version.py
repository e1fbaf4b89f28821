"""The version, here since a source tree that is not installed has no package metadata."""

VERSION = "0.2.0"
