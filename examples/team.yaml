# The team file for `nas submit`. Replace the placeholders.
name: Searched CP-Mobile-like network  # optional: the report's title
abbreviation: NAS                      # optional: up to 9 characters, to which the slot's number is added
authors:
  - lastname: Lastname
    firstname: Firstname
    email: author@example.org
    corresponding: true                # for exactly one author, who gives the package its label
    affiliation:
      abbreviation: Institute
      institute: Name of the institute
      department: null
      location: null
source_code: null
# Required if you trained with --responses. List what your own teachers learnt from, too.
# external_datasets:
#   - name: Name of the data set
#     url: https://example.org
#     total_audio_length: 1            # minutes
