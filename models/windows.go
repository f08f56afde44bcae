package models

import (
	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// inWindows runs an encoder that takes at most limit tokens over texts of any length, and gives [Batch, length, width].
// Each window has the text's first and last token, which are the special ones. Windows overlap, and a token's state comes from
// the one in which it has context on both sides. A text that fits is a single window, whatever else is in the batch.
func inWindows(ids, lengths gb.Tensor, limit int, encode func(ids, mask gb.Tensor) gb.Tensor) gb.Tensor {
	g := ids.Graph()
	room := max(limit-2, 1)
	margin := room / 8
	stride, zero, one := g.Int(room-2*margin), g.Int(0), g.Int(1)
	divide := func(x gb.Tensor) gb.Tensor { return g.Op("FloorDiv", nil, x.Maximum(zero), stride)[0] }
	lastWindow := func(length gb.Tensor) gb.Tensor { return divide(length.Sub(g.Int(room + 3)).Add(stride)) }
	count, size := lastWindow(ids.Size(1)).Add(one), ids.Size(1).Minimum(g.Int(room+2))
	rows, length := g.Range(ids.Size(0)).Expand(1), lengths.Expand(1)

	// These have the axes [Batch, window, position].
	offsets, positions := g.Range(count).Mul(stride).Expand(0), g.Range(size).Expand(0).Expand(0)
	ends := length.Sub(offsets).Minimum(size).Maximum(one).Sub(one).Expand(2)
	sources := positions.Less(ends).Where(positions.Add(offsets.Expand(2)).Mul(positions.Minimum(one)), length.Sub(one).Maximum(zero).Expand(2))
	windows := ids.Reshape(gb.Batch).Gather(sources.Add(rows.Mul(ids.Size(1)).Expand(2)))
	flat := func(x gb.Tensor) gb.Tensor { return x.ReshapeTo(ids.Size(0).Mul(count), size) }
	states := encode(flat(windows), flat(positions.Less(ends.Add(one))))

	tokens := g.Range(ids.Size(1)).Expand(0)
	window := divide(tokens.Sub(g.Int(margin + 1))).Minimum(lastWindow(length))
	places := rows.Mul(count).Add(window).Mul(size).Add(tokens.Sub(window.Mul(stride)).Minimum(size.Sub(one)))
	return states.Reshape(gb.Batch, states.Dim(2)).Gather(places)
}
