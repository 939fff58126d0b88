"""Optimisation of boards, to maximise what plays reveal about traits."""
