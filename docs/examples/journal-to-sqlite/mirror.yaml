source: {uses: journal, with: {path: people.jsonl}}
transform:
  - uses: drop
    with: {fields: [phone]}
output:
  - {uses: documents, with: {path: mirror.sqlite}}
