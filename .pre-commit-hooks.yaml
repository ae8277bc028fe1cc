- id: heyllm-validate
  name: heyllm validate
  description: Checks the heyllm suite without running it.
  entry: heyllm validate
  language: python
  # A deleted prompt file or an edited dataset can break a suite too.
  always_run: true
  pass_filenames: false
