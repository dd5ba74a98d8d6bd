// Sets the blocks of blocks.json. Their strings are shown as they are, and never evaluated.
#let blocks = json("blocks.json")

#set document(title: blocks.first().text, date: none)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2.2cm), numbering: "1")
#set text(size: 10.5pt)
#set par(justify: true)
#show heading: set block(above: 1.5em, below: 0.9em)
#show heading.where(level: 1): set text(size: 20pt)
#show heading.where(level: 2): set text(size: 14pt)
#show raw: set text(size: 8.2pt)
#show raw: set par(justify: false)

#let tint = luma(246)
#let muted = luma(85)
#let tones = (good: rgb("#009E73"), mixed: rgb("#E69F00"), bad: rgb("#D55E00"))
#let accents = (bar: math.macron, hat: math.hat, tilde: math.tilde)

#let maths((kind, ..parts)) = {
  let inner = parts.filter(part => type(part) == array).map(maths)
  if kind in ("letter", "sign") {
    if parts.first() != "" [#symbol(parts.first())]
  } else if kind == "word" {
    math.class("normal", math.italic(parts.first()))
  } else if kind in ("upright", "number") {
    math.class("normal", math.upright(parts.first()))
  } else if kind == "space" {
    math.thick
  } else if kind == "row" {
    inner.join()
  } else if kind == "fence" {
    // A line cannot break inside brackets that grow, so only tall contents get those.
    let whole = [#symbol(parts.at(0))#inner.first()#symbol(parts.at(1))]
    if "fraction" in parts.last().flatten() or parts.first() == "|" { math.lr(whole) } else { whole }
  } else if kind == "sub" {
    math.attach(inner.first(), b: inner.last())
  } else if kind == "sup" {
    math.attach(inner.first(), t: inner.last())
  } else if kind == "fraction" {
    math.frac(..inner)
  } else if kind == "root" {
    math.sqrt(..inner)
  } else {
    accents.at(parts.first())(..inner)
  }
}

// What is wider than the page is shrunk to fit it.
#let fitted(make) = layout(page => {
  let excess = measure(make(1)).width / page.width
  align(center, make(if excess > 1 { 0.98 / excess } else { 1 }))
})

#let notation(statements) = fitted(scale => {
  set text(size: calc.max(scale, 0.8) * 1em)
  set par(justify: false)
  let cells = statements.map(((left, relation, right, remark)) => (
    $#maths(left)$,
    $#maths(("sign", relation))$,
    $#maths(right)$,
    pad(left: 1.5em, text(muted, $#maths(remark)$)),
  ))
  grid(
    columns: 4,
    align: (right + horizon, center + horizon, left + horizon, left + horizon),
    column-gutter: 0.35em,
    row-gutter: 0.9em,
    ..cells.flatten(),
  )
})

#let numbers((head, ..body)) = fitted(scale => {
  set text(size: scale * 9.5pt)
  table(
    columns: head.len(),
    align: (column, row) => if column == 0 { left } else { right },
    stroke: none,
    inset: (x: 0.6em, y: 0.35em),
    fill: (column, row) => if row > 0 and calc.even(row) { tint },
    table.header(table.hline(), ..head.map(strong), table.hline(stroke: 0.5pt)),
    ..body.flatten(),
    table.hline(),
  )
})

#for each in blocks {
  if each.kind == "Heading" {
    heading(level: each.level, each.text)
  } else if each.kind == "Paragraph" {
    par(each.text)
  } else if each.kind == "Code" {
    block(fill: tint, inset: 8pt, width: 100%, raw(each.text, block: true))
  } else if each.kind == "Notation" {
    block(breakable: each.statements.len() > 15, width: 100%, notation(each.statements))
  } else if each.kind == "Grid" {
    block(breakable: each.rows.len() > 25, width: 100%, numbers(each.rows))
    for note in each.notes { par(text(9pt, muted, note)) }
  } else if each.kind == "Verdict" {
    block(fill: tint, inset: 8pt, width: 100%, stroke: (left: 3pt + tones.at(each.tone)), {
      strong(each.text)
      if each.findings.len() > 0 { list(..each.findings) }
    })
  } else {
    layout(page => block(breakable: false, width: 100%, above: 1.5em, {
      set align(center)
      image(each.png, width: calc.min(each.inches * 0.8in, page.width), alt: each.caption)
      text(9pt, muted, each.caption)
    }))
  }
}
