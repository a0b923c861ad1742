"""The constants that shape the results of differential expression, each with its reason."""

FEWEST_CELLS_IN_A_SUM = 5
"""Of one clade in one sample. Sums of fewer cells are mostly zeros, and one doublet rules them."""

FEWEST_COUNTS = 15
"""Of a gene in a clade, over all samples. Fewer cannot pass, and would raise the others' q."""

FEWEST_SAMPLES_WITH_A_GENE = 3
"""As many as the smallest condition may have, so a gene that only the cases express is tested."""

FEWEST_GENES = 10
"""In a clade. Size factors and the trend of dispersions need several that do not change."""

LEAST_EXPECTED_COUNT = 5
"""In the smallest sample, of a gene that helps to set the size factors. Ratios of smaller counts
take only a few values, and their median is biased."""

FEWEST_SCALING_GENES = 200
"""The most abundant genes set the size factors even if they are below that count."""

FREEDOM_OF_A_DISPERSION = 16.0
"""What the other genes add to a gene's degrees of freedom. DESeq2's normal reference takes the
dispersion as known, which gives abundant genes too small a p in small studies. A flat 6, as for
clades, found half as many genes that were planted in kang, and no sham needed it."""

PRIOR_FREEDOM = 6.0
"""In comparing the conditions' spreads of one gene, all genes count as this many samples, so that
a gene's own residuals decide from about seven samples on."""

LEAST_EVIDENCE = 0.05
"""The largest p of a clade that may be given a response which passed above or below it."""

EFFECT_SIZES = (0.25, 8.0)
"""The range of a response's log2 fold change; within it, each doubling is as likely."""

SPREAD_OF_A_RESPONSE = 0.35
"""How much a shared response differs between clades, as a share of its size. At this value a clade
with no response is three standard deviations away, and one with half of it is ordinary."""

SPREAD_OF_NO_RESPONSE = 0.15
"""In log2. Changes of a tenth come from normalising and ambient RNA, however many the cells."""

LEAST_COVERED = 0.5
"""A clade speaks through its parts if those that can be tested hold this share of its cells."""

MOST_LOPSIDED = 5.0
"""A clade whose share differs between the conditions by more than this factor may be a state that
the condition brings about. Its few cells of the other condition are then no fair control."""

LARGE_PART = 0.1
"""A response is not called shared in a clade if a part with this share of its cells lacks it."""

LACKING = 0.25
"""A part lacks a response if its whole interval lies below this share of the clade's change."""

LEAST_LEANING = 1.0
"""In standard errors, of the half of a clade's cells that express a gene least. Without it, a gene
that is measured well only in a minority would be called shared because other genes are. A stricter
limit would take weak responses from their clade."""

SILENT = 0.1
"""A part lacks a gene if it has less than this share of the clade's level, which ambient
RNA alone can give."""

LEAST_SHOWN_BY_PARTS = 0.5
"""If a clade's parts show less than this share of its change, the rest comes from their mixture.
Likewise, a response is particular if the other cells surely show less than this share of it."""

STRONGER_BY = 1.0
"""In log2: a part responds more strongly than the rest of its clade if by twice as much."""

STRONGER_Z = 3.0
"""And if by this many standard errors, as the best of many parts is taken."""

EM_ROUNDS = 30
"""Of learning how common responses are in each clade; the shares settle within about ten."""
