"""Enrolment, the participants' pages and the execution of steps."""
