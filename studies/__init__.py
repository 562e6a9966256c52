"""Studies of the source texts and the default prior, through the public API: `python -m studies`.

Each study is a module with four functions:

- `tasks(tiny)` lists independent pieces of work, as named tuples;
- `run(task, random)` turns one into rows of raw results;
- `summarise(results)` and `draw(results)` make a table and named figures from those rows alone.
"""
