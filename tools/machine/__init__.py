"""Mines each target's timing from the control codes that ptxas writes."""
