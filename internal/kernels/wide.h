// Most kernels are compiled twice on x86-64: for AVX2, and for AVX-512 by a file wide_NAME_amd64.c that includes this
// and then their source. The second time, the functions that files share get other names, and OP declares the wide form.
#define GT_WIDE

#define gt_collect_filter gt_collect_filter_wide
#define gt_collect_tiles gt_collect_tiles_wide
#define gt_curve_gradient_rows gt_curve_gradient_rows_wide
#define gt_curve_rows gt_curve_rows_wide
#define gt_evaluate_filter gt_evaluate_filter_wide
#define gt_evaluate_tiles gt_evaluate_tiles_wide
#define gt_expand gt_expand_wide
#define gt_finish_rows gt_finish_rows_wide
#define gt_gru gt_gru_wide
#define gt_gru_gradient gt_gru_gradient_wide
#define gt_lstm gt_lstm_wide
#define gt_lstm_gradient gt_lstm_gradient_wide
#define gt_matmul gt_matmul_wide
#define gt_moments gt_moments_wide
#define gt_multiply_stream gt_multiply_stream_wide
#define gt_pack gt_pack_wide
#define gt_pair_multiply gt_pair_multiply_wide
#define gt_panel_multiply gt_panel_multiply_wide
#define gt_panel_pack_apart gt_panel_pack_apart_wide
#define gt_patches gt_patches_wide
#define gt_patches_gradient gt_patches_gradient_wide
#define gt_quantize_left gt_quantize_left_wide
#define gt_quantize_panels gt_quantize_panels_wide
#define gt_spread_tiles gt_spread_tiles_wide
#define gt_sum_parts gt_sum_parts_wide
#define gt_total_channels gt_total_channels_wide
#define gt_winograd gt_winograd_wide
#define gt_winograd_gradient gt_winograd_gradient_wide
