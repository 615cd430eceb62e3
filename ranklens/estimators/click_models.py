"""Moved to ranklens.click_models."""

from ranklens.click_models.base import ClickModel

__all__ = ["ClickModel"]
