source:
  uses: sql
  with:
    url: "${DATABASE_URL}"
    table: customers
    incremental: {cursor: id}
output:
  - uses: sql
    with: {url: "${DATABASE_URL}", schema: copy}
