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
#show raw.where(block: true): set par(justify: false)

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
    inner.sum(default: [])
  } else if kind == "fence" {
    // A line cannot break inside brackets that grow, so only tall contents get those.
    let whole = maths(("sign", parts.at(0))) + inner.first() + maths(("sign", parts.at(1)))
    let is_tall = parts.last().flatten().any(part => part in ("fraction", "lines"))
    if is_tall or parts.first() == "|" { math.lr(whole) } else { whole }
  } else if kind == "scripts" {
    math.attach(inner.at(0), b: inner.at(1), t: inner.at(2))
  } else if kind == "cells" {
    inner
  } else if kind == "lines" {
    math.mat(delim: none, ..inner)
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

#let ruled(head, body) = table(
  columns: head.len(),
  align: (column, row) => if column == 0 { left } else { right },
  stroke: none,
  inset: (x: 0.6em, y: 0.35em),
  fill: (column, row) => if row > 0 and calc.even(row) { tint },
  table.header(table.hline(), ..head.map(strong), table.hline(stroke: 0.5pt)),
  ..body,
  table.hline(),
)

#let listing(text) = block(fill: tint, inset: 8pt, width: 100%, raw(text, block: true))

#let prose((kind, ..parts)) = {
  if kind in ("math", "display") {
    return math.equation(block: kind == "display", maths(parts.first()))
  }
  let inner = parts.filter(part => type(part) == array).map(prose)
  let plain = (text: text => [#text], code_inline: raw, code_block: listing)
  if kind in plain { return plain.at(kind)(parts.first()) }
  if kind in ("thead", "tbody", "tr") { return inner.flatten() }
  if kind == "table" { return align(center, ruled(inner.first(), inner.at(1, default: ()))) }
  let whole = inner.sum(default: [])
  if kind == "paragraph" { parbreak() + whole + parbreak() }
  else if kind == "em" { emph(whole) }
  else if kind == "strong" { strong(whole) }
  else if kind == "link" { link(parts.first(), underline(whole)) }
  else if kind == "heading" { heading(level: parts.first(), whole) }
  else if kind == "bullet_list" { list(..inner) }
  else if kind == "ordered_list" { enum(start: parts.first(), ..inner) }
  else if kind == "blockquote" { quote(block: true, whole) }
  else if kind == "hardbreak" { linebreak() }
  else if kind == "hr" { line(length: 100%, stroke: 0.5pt) }
  else { whole }
}

#let numbers((head, ..body), blanks) = fitted(scale => {
  set text(size: scale * 9.5pt)
  let cells = body.zip(blanks).map(((row, ends)) => row.zip(ends).enumerate().map(
    ((column, (text, end))) => [#text#if column > 0 { hide(end) }],
  ))
  ruled(head, cells.flatten())
})

#let picture(each) = layout(page => {
  let shown(width) = align(center, {
    image(each.png, width: width, alt: each.caption)
    v(-0.6em)
    text(9pt, muted, each.caption)
  })
  block(breakable: false, width: 100%, above: 1.2em, shown(calc.min(each.inches * 0.72in, page.width)))
})

#for each in blocks {
  if each.kind == "Heading" {
    heading(level: each.level, each.text)
  } else if each.kind == "Paragraph" {
    par(each.text)
  } else if each.kind == "Code" {
    listing(each.text)
  } else if each.kind == "Marked" {
    prose(each.tree)
  } else if each.kind == "Notation" {
    block(breakable: each.statements.len() > 15, width: 100%, notation(each.statements))
  } else if each.kind == "Grid" {
    block(breakable: each.rows.len() > 12, width: 100%, numbers(each.rows, each.blanks))
    for note in each.notes { par(text(9pt, muted, note)) }
  } else if each.kind == "Verdict" {
    block(fill: tint, inset: 8pt, width: 100%, stroke: (left: 3pt + tones.at(each.tone)), {
      strong(each.text)
      if each.findings.len() > 0 { list(..each.findings) }
    })
  } else {
    picture(each)
  }
}
