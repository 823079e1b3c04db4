"""The ops that are out of scope. A reason is what the op is, a semicolon, and what to do.

An op that is declared is supported, even if it is listed here.
"""

from oneflow_iree.ir.spec import refuse

GRADIENT = (
    "it is part of OneFlow's own backward pass, and we derive ours; "
    "use flow.autograd.grad, or compile the nn.Graph itself and not a saved one"
)
OPTIMISER = (
    "it is part of OneFlow's own optimizer step, and we write ours; "
    "compile an nn.Graph that has called add_optimizer(), and not a saved one"
)
COMMUNICATION = (
    "it is communication between devices; compile the module itself, "
    "with its tensors local or all placed on one rank"
)
DATA_LOADING = "it loads or prepares data; do that outside the compiled model, and pass tensors in"
CUDA_ONLY = (
    "it is CUDA only, so eager has no result on the CPU; write it with unfused ops, "
    "or run it outside the compiled model"
)
DECOMPOSED = (
    "it is written with other ops while a program is traced; compile the program and not a saved "
    "graph, and call it as flow.NAME or flow._C.NAME, not by a name that was imported earlier"
)
INTERNAL = (
    "it is internal to OneFlow's runtime; compile the module itself, "
    "or save a graph that has the default config"
)
NEVER_TRACED = "no Python program can put it in a graph; write it with other ops"
FAILS_IN_EAGER = "it always fails in eager too; write it with other ops"
STATEFUL = (
    "it changes a variable in a way that is not followed; make the change before compiling, "
    "or with copy_() or another in-place op on a buffer"
)

# With the ops that only autograd makes: flow.ones_like, for one, traces as a constant.
refuse(
    """
    abs_grad acos_grad acosh_grad adaptive_avg_pool1d_grad adaptive_avg_pool2d_grad
    adaptive_avg_pool3d_grad adaptive_max_pool1d_grad adaptive_max_pool2d_grad
    adaptive_max_pool3d_grad affine_grid_grad as_strided_grad asin_grad asinh_grad atan2_x_grad
    atan2_y_grad atan_grad atanh_grad avg_pool_1d_grad avg_pool_2d_grad avg_pool_3d_grad
    batch_norm_backward_elemt batch_norm_backward_reduce binary_cross_entropy_grad
    binary_cross_entropy_with_logits_grad binary_cross_entropy_with_logits_reduce_mean_grad
    broadcast_div_grad broadcast_matmul_grad_b celu_grad clip_by_scalar_grad clip_by_scalar_max_grad
    clip_by_scalar_min_grad combined_margin_loss_grad conv_bias_grad conv_data_grad conv_filter_grad
    cos_grad cosh_grad ctc_loss_grad cublas_bias_add_relu_matmul_grad cublas_fused_mlp_grad
    cublas_matmul_bias_add_grad cudnn_fused_normalization_add_relu_grad cumprod_grad
    deform_conv2d_input_grad deform_conv2d_param_grad diag_grad diagonal_grad dim_scatter_add_like
    dropout_grad elementwise_maximum_backward elementwise_minimum_backward elu_grad embedding_grad
    embedding_gradient_shuffle erf_grad erfc_grad exp_grad expm1_grad fast_gelu_grad floordiv_x_grad
    floordiv_y_grad fused_bce_reduce_mean_fw_bw fused_bias_add_gelu_grad
    fused_cross_feature_interaction_v1_grad fused_cross_feature_interaction_v2_grad
    fused_dot_feature_interaction_grad fused_fast_gelu_mul_grad fused_get_boundding_boxes_coord_grad
    fused_get_center_dist_grad fused_get_ciou_diagonal_angle_grad fused_get_ciou_result_grad
    fused_get_convex_diagonal_squared_grad fused_get_intersection_area_grad fused_get_iou_grad
    fused_gru_cell_grad fused_lstm_cell_grad fused_relu_dropout_grad
    fused_scale_mask_softmax_dropout_grad fused_scale_mask_softmax_grad
    fused_self_attention_query_mul_key_and_value_grad fused_tril_scale_softmax_mask_scale_grad
    gelu_grad grid_sample_grad group_norm_grad group_norm_param_grad hardshrink_grad
    hardsigmoid_grad hardswish_grad hardtanh_grad kl_div_loss_grad l2_normalize_grad layer_norm_grad
    layer_norm_param_grad leaky_relu_grad lgamma_grad log10_grad log1p_grad log2_grad log_grad
    log_sigmoid_grad log_softmax_grad matrix_vector_product_grad_a matrix_vector_product_grad_b
    max_pool_1d_grad max_pool_2d_grad max_pool_3d_grad max_unpool_1d_grad max_unpool_2d_grad
    max_unpool_3d_grad mish_grad narrow_grad nll_grad normalization_add_relu_grad normalization_grad
    one_embedding_fused_lookup_grad ones_like pow_x_grad pow_y_grad prelu_grad quick_gelu_grad
    reciprocal_grad reciprocal_no_nan_grad reduce_max_device_stage_grad reduce_max_global_stage_grad
    reduce_min_device_stage_grad reduce_min_global_stage_grad reflection_pad1d_grad
    reflection_pad2d_grad relu_grad replication_pad1d_grad replication_pad2d_grad rms_norm_grad
    rms_norm_param_grad roi_align_grad rsqrt_grad same_padding_grad scalar_pow_grad
    scalar_reverse_pow_grad selu_grad sigmoid_cross_entropy_grad sigmoid_grad silu_grad sin_grad
    sinh_grad slice_grad smooth_l1_loss_grad softmax_cross_entropy_grad softmax_grad softplus_grad
    softshrink_grad softsign_grad sparse_cross_entropy_grad sparse_cross_entropy_ms_grad
    sparse_softmax_cross_entropy_grad sparse_softmax_cross_entropy_ms_grad sqrt_grad square_grad
    stack_grad tan_grad tanh_grad tf_avg_pool_1d_grad tf_avg_pool_2d_grad tf_avg_pool_3d_grad
    tf_max_pool_1d_grad tf_max_pool_2d_grad tf_max_pool_3d_grad tf_prelu_grad threshold_grad
    trunc_grad truncdiv_x_grad truncdiv_y_grad unfold_tensor_grad unsorted_batch_segment_sum
    unsorted_segment_sum_like upsample_bicubic_2d_grad upsample_bilinear_2d_grad
    upsample_linear_1d_grad upsample_nearest_1d_grad upsample_nearest_2d_grad
    upsample_nearest_3d_grad upsample_trilinear_3d_grad vector_matrix_product_grad_a
    vector_matrix_product_grad_b xdivy_x_grad xdivy_y_grad xlogy_x_grad xlogy_y_grad zero_like
    """,
    GRADIENT,
)
# With the ops that clip, scale, regularise and accumulate gradients.
refuse(
    """
    acc acc_ctrl_tick adadelta_update adagrad_update adam_bias_correction_factor adam_update
    count_not_finite dynamic_loss_scale_schedule ftrl_update fused_cast_scale
    indexed_slices_adam_update indexed_slices_momentum_update indexed_slices_sgd_update
    l1_l2_regularize_gradient lamb_update lars_update local_multi_reduce_max_abs
    local_multi_reduce_min_abs momentum_update multi_count_not_finite multi_reduce_max_abs
    multi_reduce_min_abs multi_reduce_sum_pow_abs multi_tensor_adam_update
    multi_tensor_adam_update_with_cast multi_tensor_momentum_update
    multi_tensor_momentum_update_with_cast multi_tensor_sgd_update multi_tensor_sgd_update_with_cast
    multi_tensor_yolov5_weight_update mutable_cast_once one_embedding_adagrad_update
    one_embedding_adam_update one_embedding_ftrl_update one_embedding_fused_sgd_update_put
    one_embedding_momentum_update one_embedding_sgd_update
    one_embedding_smart_decay_sparse_adam_update pack repeat rmsprop_update scalar_div_by_tensor
    scalar_mul_by_tensor sgd_update ssp_variable_proxy unpack
    """,
    OPTIMISER,
)
# With the stages of ops whose operand is split between devices.
refuse(
    """
    _nccl_logical_2D_same_dim0_all2all _nccl_logical_2D_same_dim0_all_gather
    _nccl_logical_2D_same_dim0_all_gather_noncontinuous _nccl_logical_2D_same_dim0_all_reduce
    _nccl_logical_2D_same_dim1_all_reduce _nccl_logical_all_gather
    _nccl_logical_all_gather_noncontinuous _nccl_logical_all_reduce _nccl_logical_reduce_scatter
    _nccl_logical_reduce_scatter_noncontinuous _nccl_logical_s2s _nccl_logical_send_recv copy_d2h
    copy_h2d eager_b_to_s eager_ccl_all_gather eager_ccl_all_reduce eager_ccl_broadcast
    eager_ccl_reduce eager_ccl_reduce_scatter eager_naive_s_to_s eager_nccl_s2s eager_nccl_touch
    eager_p_to_b eager_p_to_s eager_s_to_b eager_s_to_p eager_symmetric_s_to_p
    hierarchical_parallel_cast hierarchical_parallel_cast_like parallel_cast recv send
    sparse_softmax_cross_entropy_ms
    """,
    COMMUNICATION,
)
refuse(
    """
    COCOReader crop_mirror_normalize_from_tensorbuffer crop_mirror_normalize_from_uint8
    gen_tensor_buffer image_batch_align image_decode image_flip image_normalize image_random_crop
    image_resize_keep_aspect_ratio image_resize_to_fixed image_target_resize
    megatron_gpt_mmap_data_loader object_bbox_flip object_bbox_scale
    object_segmentation_polygon_flip object_segmentation_polygon_scale
    object_segmentation_polygon_to_mask ofrecord_bytes_decoder ofrecord_image_classification_reader
    ofrecord_image_decoder ofrecord_image_decoder_random_crop ofrecord_raw_decoder OFRecordReader
    onerec_decoder OneRecReader raw_reader tensor_buffer_to_list_of_tensors
    tensor_buffer_to_list_of_tensors_v2 tensor_buffer_to_tensor tensor_to_tensor_buffer
    """,
    DATA_LOADING,
)
# These draw from OneFlow's generator. `frontend/decompositions` has them draw from ours.
refuse(
    "bernoulli exponential multinomial_with_replacement normal randperm uniform uniform_int",
    DECOMPOSED,
)
refuse("coin_flip generate_random_batch_permutation_indices", DATA_LOADING)
refuse(
    """
    batch_norm_gather_stats_with_counts batch_norm_stats cudnn_fused_normalization_add_relu
    distributed_partial_fc_sample distributed_partial_fc_sample_disable_boxing embedding_lookup
    embedding_prefetch embedding_put embedding_shuffle id_shuffle id_shuffle_copy_out nvtx_end
    nvtx_start one_embedding_fused_lookup one_embedding_gather unique_key_value_pair
    """,
    CUDA_ONLY,
)
# These have no kernel for a CPU. `frontend/decompositions` writes them for eager too.
refuse(
    """
    batch_norm_elemt fused_bias_add_gelu fused_bias_add_mask_scale
    fused_bias_add_scale_mask_softmax_dropout fused_cross_feature_interaction
    fused_dot_feature_interaction fused_fast_gelu_mul fused_get_boundding_boxes_coord
    fused_get_center_dist fused_get_ciou_diagonal_angle fused_get_ciou_result
    fused_get_convex_diagonal_squared fused_get_intersection_area fused_get_iou fused_glu
    fused_multi_head_attention_inference fused_scale_mask_softmax fused_scale_mask_softmax_dropout
    fused_scale_tril fused_self_attention_query_mul_key_and_value
    fused_tril_scale_softmax_mask_scale group_norm grouped_matmul_bias layer_norm nms rms_norm
    roi_align
    """,
    DECOMPOSED,
)
# OneFlow itself writes these with other ops on a CPU.
refuse(
    """
    cublas_fused_mlp fused_gru_cell fused_lstm_cell fused_matmul_bias
    fused_matmul_bias_add_relu_dropout
    """,
    DECOMPOSED,
)
# The shape of the result depends on the data, or OneFlow raises while it traces them.
refuse("argwhere bincount stft unique unique_with_counts", DECOMPOSED)
# Only passes over a finished graph make these.
refuse(
    """
    assign_if assign_if_not cast_to_static_shape cast_to_tick identity_buffer kernel_launch mlir_jit
    pinned_identity
    """,
    INTERNAL,
)
# No function that Python can call builds these.
refuse(
    """
    broadcast_floor_mod cast_like CategoricalOrdinalEncode create_summary_writer
    flush_summary_writer indexed_slices_reduce_sum multi_square_sum same_padding
    scalar_add_by_tensor scalar_sub_by_tensor sigmoid_cross_entropy sort square_sum
    summary_write_histogram summary_write_image summary_write_pb summary_write_scalar
    tensor_scatter_nd_add tf_avg_pool_1d tf_avg_pool_3d tf_max_pool_1d tf_max_pool_3d tf_prelu
    tuple_identity xlogy
    """,
    NEVER_TRACED,
)
# OneFlow leaves this out of a trace.
refuse("copy", NEVER_TRACED)
# The first has no kernel, and the second exists to raise.
refuse("dim_scatter_mul_scalar throw_error", FAILS_IN_EAGER)
refuse("assign embedding_renorm", STATEFUL)
