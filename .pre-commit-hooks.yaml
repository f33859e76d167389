- id: cmh-review
  name: memory cards
  description: Refuse cards that hold a secret, are broken or stale, or repeat or contradict another.
  entry: cmh review --check
  language: python
  files: ^\.memory/
  pass_filenames: false
