// Filters to and from the 36 points, a few source channels at a time.
#include "winograd.h"

enum { MAX_TAPS = 5, BLOCK = LINE, BLOCK_FLOATS = BLOCK * PANEL };

// tap_offset finds the weights at one position of the filter that the pass sees.
static i64 tap_offset(const gt_pass *p, i64 tap) {
  return (p->backward ? p->taps * p->taps - 1 - tap : tap) * p->from.channels * p->to.channels;
}

INLINE void evaluate_taps(int taps, const float *in, float *out, i64 point) {
  vec half[MAX_TAPS][SPAN];
  for (int j = 0; j < taps; j++) {
    vec g[MAX_TAPS];
    UNROLL for (int i = 0; i < taps; i++) g[i] = load(in + (i * taps + j) * BLOCK_FLOATS);
    evaluate(taps, g, half[j]);
  }
  for (int i = 0; i < SPAN; i++) {
    vec g[MAX_TAPS], u[SPAN];
    UNROLL for (int j = 0; j < taps; j++) g[j] = half[j][i] * point_weight[i];
    evaluate(taps, g, u);
    UNROLL for (int j = 0; j < SPAN; j++, out += point) store(out, u[j] * point_weight[j]);
  }
}

SIMD void gt_evaluate_filter(const gt_pass *p, i64 panel, range channels, float *out) {
  const i64 depth = p->from.channels, columns = min64(PANEL, p->to.channels - panel * PANEL);
  float block[MAX_TAPS * MAX_TAPS * BLOCK_FLOATS];
  for (i64 first = channels.begin; first < channels.end; first += BLOCK) {
    i64 count = min64(BLOCK, channels.end - first);
    for (i64 tap = 0; tap < p->taps * p->taps; tap++) {
      const float *w = p->filter + tap_offset(p, tap);
      gt_matrix weights = p->backward ? (gt_matrix){w, 1, depth} : (gt_matrix){w, p->to.channels, 1};
      gt_panel_pack(block + tap * BLOCK_FLOATS, submatrix(weights, first, panel * PANEL), count, columns);
    }
    for (i64 i = 0; i < count * PANEL; i += LANES) {
      if (p->taps == 3) {
        evaluate_taps(3, block + i, out + first * PANEL + i, filter_point_floats(p));
      } else {
        evaluate_taps(5, block + i, out + first * PANEL + i, filter_point_floats(p));
      }
    }
  }
}

INLINE void collect_taps(int taps, const float *in, i64 point, float *out) {
  vec half[SPAN][MAX_TAPS];
  for (int i = 0; i < SPAN; i++) {
    vec u[SPAN];
    UNROLL for (int j = 0; j < SPAN; j++, in += point) u[j] = load(in) * point_weight[j];
    collect(taps, u, half[i]);
  }
  for (int j = 0; j < taps; j++) {
    vec u[SPAN], g[MAX_TAPS];
    UNROLL for (int i = 0; i < SPAN; i++) u[i] = half[i][j] * point_weight[i];
    collect(taps, u, g);
    UNROLL for (int i = 0; i < taps; i++) store(out + (i * taps + j) * BLOCK_FLOATS, g[i]);
  }
}

// unpack_transposed writes the columns of a panel as rows of out.
static SIMD void unpack_transposed(const float *panel, i64 depth, i64 columns, float *out, i64 out_row, bool add) {
  for (i64 j = 0; j < columns; j += LANES) {
    for (i64 k = 0; k < depth; k += LANES) {
      vec v[LANES];
      EACH_LANE(i) v[i] = k + i < depth ? load(panel + (k + i) * PANEL + j) : splat(0);
      transpose(v);
      for (i64 i = 0; i < min64(LANES, columns - j); i++) {
        float *to = out + (j + i) * out_row + k;
        store_n(to, add ? v[i] + load_n(to, depth - k) : v[i], depth - k);
      }
    }
  }
}

SIMD void gt_collect_filter(const gt_pass *p, i64 panel, range channels, const float *in, float *dw, bool add) {
  const i64 depth = p->from.channels, columns = min64(PANEL, p->to.channels - panel * PANEL);
  float block[MAX_TAPS * MAX_TAPS * BLOCK_FLOATS];
  for (i64 first = channels.begin; first < channels.end; first += BLOCK) {
    i64 count = min64(BLOCK, channels.end - first);
    for (i64 i = 0; i < count * PANEL; i += LANES) {
      if (p->taps == 3) {
        collect_taps(3, in + first * PANEL + i, filter_point_floats(p), block + i);
      } else {
        collect_taps(5, in + first * PANEL + i, filter_point_floats(p), block + i);
      }
    }
    for (i64 tap = 0; tap < p->taps * p->taps; tap++) {
      float *to = dw + tap_offset(p, tap) + panel * PANEL * depth + first;
      unpack_transposed(block + tap * BLOCK_FLOATS, count, columns, to, depth, add);
    }
  }
}
