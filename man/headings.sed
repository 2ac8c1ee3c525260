# Turns the title "# NAME: SUMMARY" and the headings of a Markdown page into a manual page's sections.
1s/^# \([^:]*\): \(.*\)/# NAME\n\n\1 - \2\n\n# DESCRIPTION/
s/^## \(.*\)/# \U\1/
