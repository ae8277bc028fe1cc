"""The HTML report. Python words what is shown, and `script/` lays it out and makes it answer.

`script/data.d.ts` describes what passes between the two.
"""
