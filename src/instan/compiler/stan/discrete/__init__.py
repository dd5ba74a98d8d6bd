"""From a program with discrete parameters to one in standard Stan that sums them out.

`program` runs these steps:

1. Bring the model to a form in which a term reads few cells: `plain`, `inlining`, `elements`.
2. Cut it into factors, each a term with all that it needs: `dependence`, `terms`, `temporaries`.
3. Give each factor to the cell that it reads, and nest the sums: `nests`, `cells`, `elimination`.
4. Write the sums, the draws and the probabilities: `sums`, `thresholds`, `conditionals`.

No step changes the density. Where one cannot show that an array may be summed cell by cell, all
its combinations are summed instead, and the data are refused if those are too many.
"""
