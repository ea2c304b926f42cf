"""Reads click logs of any layout into chunks of events in scratch.

read.py is the way in, and log.py has its result. spaced.py, vw.py, dsjson.py and tables.py each parse some layouts.
Those parsers leave features *raw*: named as they are spelled, and with gaps. encoder.py and encode.py then merge the
spellings and fill the gaps, for the whole log at once.
"""
