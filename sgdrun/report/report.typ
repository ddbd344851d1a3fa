// Edit this file freely: `sgdrun report` then keeps it, and compiles it as it stands.
// Numbers and verdicts come from results.json, so they stay up to date in your version too.
#let r = json("results.json")
#let cover = json("cover.json")
#let title = if cover.title != "" { cover.title } else { "Stochastic gradient descent on " + r.data }
#let (standard, speed) = (r.standard, r.speed)
#let (steps, batches) = ("alg1", "alg4").map(name => r.searches.at(name, default: none))

#set document(title: title, author: cover.authors, date: none)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2cm), numbering: "1")
#set text(size: 10.5pt, lang: "en")
#set par(justify: true)
#set heading(numbering: "1.1")
#set table(stroke: none, inset: (x: 6pt, y: 3pt))
#show figure: set block(above: 1.2em, below: 1.2em)
#show figure.caption: set text(size: 9.5pt)
#show figure.where(kind: table): set figure.caption(position: top)
#show table: set text(size: 9.5pt)
#show table: set par(justify: false)
#show regex("[αB] = \d"): box

#let listed(items) = items.map(str).join(", ", last: " and ")
#let picture(name, caption, width: 80%) = figure(image("figures/" + name + ".pdf", width: width), caption: caption)
#let tabulated(caption, header, rows) = figure(caption: caption, table(
  columns: header.len(),
  align: (x, y) => if x == 0 { left + bottom } else { right + bottom },
  table.hline(), table.header(..header.map(strong)), table.hline(stroke: 0.5pt), ..rows.flatten(), table.hline(),
))

// Picks the words for a verdict. Nothing is said of a timing that is unreliable.
#let by-verdict(found, ..words) = words.named().at(found.verdict, default: none)
#let relative(found) = by-verdict(found, lower: [lower], higher: [higher], unclear: [not clearly different])
#let pace(found) = by-verdict(
  found, lower: [#found.times times as fast as], higher: [#found.times times as slow as], unclear: [about as fast as],
)
#let sound(..found) = found.pos().all(each => each.verdict != "unreliable")

#let judged(found) = (found.difference, found.noise, by-verdict(found, lower: [lower], higher: [higher], unclear: [tie]))
#let judged-header = ([Training], [Noise], [Verdict], [Test], [Noise], [Verdict])
#let unit = if r.classifies [, in percentage points]

// For which seeds the training error is no higher than the standard setting's.
#let seeds(claim) = {
  let (holds, fails) = (claim.train.holds, claim.train.fails)
  let all = holds.len() + fails.len()
  if all > 1 and fails == () [ for all #all seeds]
  if holds != () and fails != () [ for #holds.len() of #all seeds (not for #if fails.len() > 1 [seeds] else [seed]~#listed(fails))]
}
#let final-finding(search) = {
  let claim = search.best
  if claim == none [every other setting diverged] else {
    by-verdict(
      claim.train,
      lower: [#claim.setting beats the standard #search.standard#seeds(claim)],
      unclear: [nothing is clearly better than the standard #search.standard],
      higher: [nothing is as good as the standard #search.standard],
    )
  }
}
#let half-finding(search, after-final: true) = {
  let claim = search.quickest
  let goal = [the standard run's final training error in #search.half epochs]
  if claim == none or claim.train.holds == () [no setting reaches #goal] else {
    let named = after-final and search.best.train.verdict == "lower" and search.best.setting == claim.setting
    [#if named [the same setting] else { claim.setting } reaches #goal#seeds(claim)]
  }
}
#let search-tables(search, number) = {
  tabulated(
    [Algorithm #number: errors after #search.half and after #search.epochs epochs.],
    ([Setting], ..(search.half, search.epochs).map(epoch => ([Training, #epoch], [Test, #epoch])).flatten()),
    search.rows,
  )
  if search.best != none {
    tabulated(
      [Algorithm #number: difference from the standard setting's errors after #search.epochs epochs#unit.],
      ([Setting], [Epochs], ..judged-header),
      ((search.best, search.epochs), (search.quickest, search.half)).map(((claim, epochs)) => (
        claim.setting, [#epochs], ..judged(claim.train), ..judged(claim.test),
      )),
    )
  }
}
#let explored(search, number) = for (index, setting) in search.explored.enumerate(start: 1) {
  let half(metric) = image("figures/" + search.name + "_setting" + str(index) + "_" + metric + ".pdf")
  figure(
    grid(columns: (1fr, 1fr), gutter: 4pt, half("train_error"), half("test_error")),
    caption: [
      Algorithm #number with #setting, #if index == 1 [the best of the other settings] else [a second choice]: training
      error (left) and test error (right).
    ],
  )
}

#align(center)[
  #text(17pt, weight: "bold", title)
  #if cover.authors != () [\ #v(0.2em) #text(11.5pt, listed(cover.authors))]
]

= Summary

We trained a linear model on #r.data with four kinds of stochastic gradient descent (SGD): single examples or
minibatches, drawn at random or taken in stored order.

- After #r.epochs epochs the mean training errors lie between #listed(standard.train), and the test errors between
  #listed(standard.test).
#if steps != none [- For Algorithm 1, #final-finding(steps), and #half-finding(steps).]
#if batches != none [- For Algorithm 4, #final-finding(batches), and #half-finding(batches).]
#if sound(speed.numpy.overall) [
  - In NumPy, sequential minibatch SGD is #pace(speed.numpy.overall) random single-example SGD. @causes traces
    the running time to the interpreter, the kind of product and the memory system.
] else [
  - The machine was busy during the timings, so we give no figure for the gain in speed.
]

= Method

The data has #r.train training and #r.test test examples of #r.features features. With $n$ training examples and
#(
  softmax: [the cross-entropy of softmax regression], logistic: [the logistic loss], least-squares: [the squared error],
).at(r.model, default: [the #r.model loss]) as $ell$, we minimise $f$ for γ = #r.gamma. From $W = 0$, each update
follows the gradient of $B$ examples with step size $alpha$:

$ f(W) = 1/n sum_(i=1)^n ell(W x_i, y_i) + gamma/2 norm(W)^2, quad quad
  W <- W - alpha (1/B sum_(i in "batch") nabla ell(W x_i, y_i) + gamma W). $

Algorithms 1 and 2 take one example per update, and Algorithms 3 and 4 a minibatch. Algorithms 1 and 3 draw
uniformly with replacement; 2 and 4 scan the data in stored order. An epoch is $n$ examples for all four. Errors are
measured on the whole training set and the whole test set, at #r.checkpoints checkpoints. Settings are chosen by
training error alone.

*One standard of evidence.* A difference counts only if it exceeds the noise of its two sides, added in quadrature;
otherwise it is a tie. The noise of an error is its standard deviation over seeds or, if that is larger, the wobble
of its curve: the scatter about the trend over the last fifth. So a run that draws nothing has noise too, since it
could as well have stopped a checkpoint earlier. The noise of a timing is its standard deviation.

= The four algorithms, epoch by epoch

#let pairs = standard.batching + standard.order
#if standard.alike [*Epoch for epoch, the four algorithms make nearly the same progress.*] else [
  *Epoch for epoch, the four algorithms differ in their progress.*
]
@train and @test show their curves.
#if pairs.all(pair => pair.train.verdict == "unclear") [
  Neither minibatches nor stored order make a clear difference to the final training error.
] else [
  In training error,
  #pairs.filter(pair => pair.train.verdict != "unclear").map(pair => [
    Algorithm #pair.first ends #relative(pair.train) than Algorithm #pair.second]).join(",", last: " and").
]
#if pairs.all(pair => pair.test.verdict == "unclear") [On the test set every pair ties] else [On the test set some pairs differ]
(@pairs).

Over an epoch every algorithm takes $n$ gradients of single examples, and each moves the weights by $alpha slash B$
times itself. That factor is #standard.rates.at(0) for single examples and #standard.rates.at(1) for minibatches.
#if standard.rates_alike [
  With factors so close, the methods should travel about equally far in an epoch, however many updates they make.
  #if standard.batches_step_less and standard.batching.any(pair => pair.train.verdict == "higher") [
    The minibatch runs have the smaller factor, which may be all that holds them back.
  ]
] else [
  With factors so far apart, the step sizes alone can make one method travel further in an epoch than another.
]
A scan in stored order uses every example once an epoch, whereas random draws miss about a third of them and
repeat others. That is a source of noise which the scan lacks, and the reason why only the random runs depend on
the seed.

#picture("train_error")[Training error of the four standard runs, for seed #r.seed.] <train>
#picture("test_error")[Test error of the same runs.] <test>

#tabulated(
  [Training error after one epoch, and both errors at the end: mean ± standard deviation over seeds.],
  ([Method], [B], [α], [Updates], [Seeds], [Epoch 1], [Training], [Test]),
  standard.rows,
)
#tabulated(
  [Differences in the final errors#unit.],
  ([Change], ..judged-header),
  (([Minibatches], standard.batching), ([Stored order], standard.order)).map(((change, some)) => some.map(pair => (
    [#change: #pair.first against #pair.second], ..judged(pair.train), ..judged(pair.test),
  ))),
) <pairs>

= The step size of Algorithm 1

#if steps == none [The sweep tries no other setting for Algorithm 1.] else [
  *After #steps.epochs epochs, #final-finding(steps).*
  #if steps.best != none [
    #if steps.best.train.verdict == "lower" [Its test error] else [
      The best of the others is #steps.best.setting, whose test error
    ] is #relative(steps.best.test)#if steps.best.train.verdict == "lower" and steps.best.test.verdict != "lower" [,
      so the closer fit to the training set is not seen to carry over to new examples].
  ]
  As for doing the work in half the time, #half-finding(steps).
  #if steps.quickest != none and steps.quickest.train.holds != () [
    #if steps.quickest.train.verdict == "unclear" [On average that is a tie, not a gain.]
    The test error at that point is #relative(steps.quickest.test).
  ]

  We tried #steps.count settings, with #if steps.seeds > 1 [#steps.seeds seeds] else [one seed] each (@steps).
  #if steps.edges != () [
    The lowest error lies at the edge of the grid, at its #listed(steps.edges), so a wider search might find better.
  ] else [
    The lowest error lies inside the range, where two effects balance.
  ]
  A small step leaves the weights short of the optimum when the epochs are spent. A large one gets near sooner, but
  then keeps the weights moving around the optimum at a distance that grows with the step.

  #picture("alg1_search")[Algorithm 1: training error after #steps.epochs epochs against the step size.] <steps>
  #search-tables(steps, 1)
  #explored(steps, 1)
]

= Batch size and step size of Algorithm 4

#if batches == none [The sweep tries no other setting for Algorithm 4.] else [
  *With minibatches, #half-finding(batches, after-final: false).*
  #if batches.quickest != none and batches.quickest.train.holds != () [
    #by-verdict(
      batches.quickest.train,
      lower: [It is even clearly below it,],
      unclear: [The margin is within the noise, so we call it a match,],
      higher: [On average it stays above it,],
    )
    and its test error is #relative(batches.quickest.test).
  ]
  Given all #batches.epochs epochs, #final-finding(batches)#if batches.best != none and batches.best.train.verdict == "lower" [,
    with a test error that is #relative(batches.best.test)].

  #let ridge = batches.ridge
  #if ridge != none [
    @map shows a ridge of equal $alpha slash B$, which is outlined. At $alpha slash B$ = #ridge.rate, batch sizes from
    #ridge.sizes.at(0) to #ridge.sizes.at(1) end between #listed(ridge.errors), while the whole grid spans
    #ridge.grid.join(" to "). As long as the weights change little within a batch, one update on $B$ examples is nearly
    the sum of $B$ single updates of size $alpha slash B$, so such settings follow the same path. We therefore plot
    only one of them#if batches.explored.len() > 1 [, and one setting off the ridge].
  ]
  #if batches.edges != () [
    The lowest error lies at the edge of the grid, at its #listed(batches.edges).
    #if ridge != none and ridge.flat and batches.edges.all(edge => "batch" in edge) [
      Since all settings on the ridge tie with it, there is little reason to expect a gain beyond that edge.
    ] else [Settings beyond it may be better still.]
  ]

  #picture("alg4_search")[
    Algorithm 4: training error after #batches.epochs epochs for each of #batches.count settings.
    #if ridge != none [The outlined cells share one α/B.]
  ] <map>
  #search-tables(batches, 4)
  #explored(batches, 4)
]

= Running times

#if sound(speed.numpy.overall) [
  *In NumPy, Algorithm 4 is #pace(speed.numpy.overall) Algorithm 1.*
  #if sound(speed.numpy.batching, speed.numpy.order) [
    Taking the two changes apart, it is #pace(speed.numpy.batching) Algorithm 2, which lacks only the minibatches,
    and #pace(speed.numpy.order) Algorithm 3, which lacks only the stored order.
  ]
] else [
  *The timings of Algorithms 1 and 4 in NumPy cannot be compared, because the machine was busy.*
]
#if sound(speed.compiled.overall) [Once the loop is compiled, Algorithm 4 is #pace(speed.compiled.overall) Algorithm 1.]

The NumPy engine makes library calls for every update, as a hand-written solution does. The compiled engine makes the
same updates in one loop of machine code. Each time is the mean of #speed.repeats runs after a warm-up (@times). The clock covers
the draws, the updates and copying the checkpoints, but neither loading nor evaluation. Where a run had to wait for
a core, or took over a quarter longer than the fastest, we took more runs and kept the fastest #speed.repeats.
#if speed.disturbed > 0 [
  *Timings marked † stayed disturbed and are unreliable.* We draw no conclusion from them, and `sgdrun report` takes
  them again.
]

#tabulated(
  [
    Seconds for all epochs: mean ± standard deviation.
    #if speed.epochs_timed != () [\* Timed on #listed(speed.epochs_timed) of the #r.epochs epochs, and scaled up.]
  ],
  ([Method], [NumPy engine], [Compiled engine]),
  standard.rows.zip(speed.rows).map(((run, times)) => (run.first(), ..times)),
) <times>
#picture("runtimes")[The running times. The two axes differ in scale.]

#let B = speed.sizes.last()
= #if speed.numpy.overall.verdict == "lower" [Why sequential minibatch SGD is faster] else [Where the time goes] <causes>

#if speed.numpy.overall.verdict == "lower" and speed.batching_gains_more [
  *Most of the gain comes from batching, which shares the fixed cost of an update among many examples.*
]
The four algorithms do the same arithmetic for each example. They differ in how often they pay an update's fixed
cost, and in how well they suit the processor and its memory. We isolate each cause with an experiment in plain
NumPy, on this data and in #speed.dtype.

== Interpreter overhead

#if speed.overhead_share != none [
  *Overhead is #speed.overhead_share of the time of a single-example update.*
]
Each NumPy call has Python dispatch it, check its arguments and allocate its result, at a cost that does not depend on
the size of the arrays. To measure that, we ran the same loop on just one feature, which leaves the calls and takes
away nearly all the arithmetic (@parts). A minibatch shares this cost among its examples, as it does the passes over
all the weights that apply the penalty and the step. So the time per example falls like $1 slash B$ until only the
example's own work is left (@cost). The compiled engine is the control: it has no interpreter in its loop, and also skips
the zeros of sparse data.

#tabulated(
  [Microseconds per example for an update and for two of its parts.],
  ([Work], ..speed.sizes.map(size => [B = #size])),
  ([The whole update], [The same calls on one feature], [The product with W alone]).zip(speed.parts),
) <parts>
#picture("cost_per_example")[Time per example against batch size, fitted as a cost per update over B plus a cost per example.] <cost>

== Matrix against vector products

#by-verdict(
  speed.product,
  lower: [*Even without the interpreter, a matrix product handles an example #speed.product.times times as fast.*],
  unclear: [*Here the kind of product makes no clear difference.*],
  higher: [*Here the matrix product is the slower one, by a factor of #speed.product.times.*],
)
With one example, $W x$ is a matrix–vector product: every weight is loaded, used for one multiplication and dropped, so
the loads set the pace. With a batch it is a matrix–matrix product, in which the library can keep a block of weights in
registers and use it for many examples with vector instructions, though it may first spend time rearranging them. The
last row of @parts times this product alone, on examples that are already in the cache and with many products to a
call.

== Cache lines and prefetching

#if speed.lines.verdict == "lower" and speed.prefetch.verdict == "lower" [*Memory is fastest when it is read in order.*]
The processor fetches memory in cache lines of 64 bytes, here #speed.per_line values, and pays for the whole line even if
it needs one value.
#if sound(speed.lines) [Reading consecutive values is #pace(speed.lines) reading one from each line.]
It also prefetches: when addresses follow a pattern, it asks for the next lines before they are needed, which it cannot
do for random ones.
#by-verdict(
  speed.prefetch,
  lower: [The same lines took #speed.prefetch.times times as long in random order.],
  unclear: [Here the order of the lines made no clear difference.],
  higher: [Here, against expectation, random order was the quicker.],
)
Both effects need data that is larger than the cache (@reads).

#tabulated(
  [Reading the same number of values from the training set.],
  ([Values read], [Nanoseconds each]),
  ([Consecutive], [One per cache line, in order], [One per cache line, at random]).zip(speed.reads),
) <reads>

== The layout of examples in memory

#if sound(speed.order_in_columns, speed.order_in_rows) [
  *With examples as columns, stored order is #pace(speed.order_in_columns) random order at B = #B\; with examples as
  rows, it is #pace(speed.order_in_rows) random order.*
]
The assignment keeps examples as the columns of a row-major array. The values of one example then lie far apart, each in a
cache line of its own, so a random example costs #r.features lines. A scan fetches the same lines but uses all of each,
because they hold the next examples too. When examples are rows, as in both of our engines, an example lies in one
piece, so it costs about #speed.lines_per_row wherever it is drawn from. @layouts times a hand-written loop both ways.

#tabulated(
  [Microseconds per example for the same updates, by layout and order.],
  ([Examples as], ..speed.sizes.map(size => ([B = #size, stored], [B = #size, random])).flatten()),
  ([Rows], [Columns]).zip(speed.layouts),
) <layouts>

For our two engines, @accesses takes apart the three things that random order changes: rows are gathered through indices and
not used as a slice, their addresses no longer follow a pattern, and the indices have to be drawn.

#tabulated(
  [Microseconds per example in the two engines, by the way examples are reached.],
  ([Engine], [B], [A slice], [Indices in order], [Random indices], [Drawing them]),
  speed.accesses.map(((engine, ..rest)) => ((numpy: [NumPy], compiled: [Compiled]).at(engine), ..rest)),
) <accesses>

= Machine, versions and commands

#[
  #set par(justify: false)
  The timings were taken on #speed.machine.cpu (#speed.machine.cores cores, #speed.machine.system). The errors come from
  the #r.engine engine in #r.dtype, with #r.versions. The standard runs are #listed(r.runs).
  #if r.data == "MNIST" [MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0).]
  `sgdrun report` reproduces the whole study. These commands repeat single results:
]

#let commands = ("sgdrun init", "sgdrun train configs/alg1.yaml configs/alg2.yaml configs/alg3.yaml configs/alg4.yaml")
#for search in r.searches.values().filter(search => search.best != none) {
  for (claim, extra) in ((search.best, ""), (search.quickest, search.half_words)) {
    if claim.train.holds != () {
      let seed = if search.draws { " seed=" + str(claim.train.holds.first()) }
      commands.push("sgdrun train configs/" + search.name + ".yaml " + claim.words + extra + seed)
    }
  }
}
#raw((..commands.dedup(), "sgdrun bench").join("\n"), block: true)
