package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An operator reads the attributes of a node when its model is loaded, and returns what computes the node in each run.
type operator func(n *spec) kernel

// since holds the forms of an operator, by the first opset of each. One form serves all the opsets that only add types,
// attributes or inputs, and also those before the operator was standard, when ONNX Runtime may have had it already.
type since map[int]operator

// latestOpsets are those that the table knows. A later one may have changed what an operator means.
var latestOpsets = map[string]int{"": 27, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "com.microsoft": 1}

// Operators lists those that are supported. One that is not of the standard domain has its own in front: "ai.onnx.ml.Scaler".
func Operators() []string {
	names := []string{"Constant"}
	for domain, ops := range operators {
		for op := range ops {
			names = append(names, qualified(domain, op))
		}
	}
	slices.Sort(names)
	return names
}

func findOperator(domain, name string, opset int) (op operator) {
	best := 0
	for first, form := range operators[domain][name] {
		if first > best && first <= opset {
			best, op = first, form
		}
	}
	return op
}

// operators is filled by init, since the bodies of its operators are built from it.
var operators map[string]map[string]since

func init() {
	operators = map[string]map[string]since{
		"": {
			// op_elementwise.go
			"Abs":             {1: unaryOnHost(ten.Abs, func(i int) int { return max(i, -i) }, math.Abs)},
			"Neg":             {1: unaryOnHost(ten.Neg, func(i int) int { return -i }, func(x float64) float64 { return -x })},
			"Not":             {1: unaryOnHost(ten.Not, func(i int) int { return 1 - i }, nil)},
			"Ceil":            {1: unaryOnHost(ten.Ceil, nil, math.Ceil)},
			"Floor":           {1: unaryOnHost(ten.Floor, nil, math.Floor)},
			"Round":           {1: unaryOnHost(ten.Round, nil, math.RoundToEven)},
			"Sqrt":            {1: unaryOnHost(ten.Sqrt, nil, math.Sqrt)},
			"Reciprocal":      {1: unaryOnHost(ten.Reciprocal, nil, func(x float64) float64 { return 1 / x })},
			"Exp":             {1: unary(ten.Exp)},
			"Log":             {1: unary(ten.Log)},
			"Erf":             {1: unary(ten.Erf)},
			"Sin":             {1: unary(ten.Sin)},
			"Cos":             {1: unary(ten.Cos)},
			"Tan":             {1: unary(ten.Tan)},
			"Asin":            {1: unary(ten.Asin)},
			"Acos":            {1: unary(ten.Acos)},
			"Atan":            {1: unary(ten.Atan)},
			"Sinh":            {1: unary(ten.Sinh)},
			"Cosh":            {1: unary(ten.Cosh)},
			"Tanh":            {1: unary(ten.Tanh)},
			"Asinh":           {1: unary(ten.Asinh)},
			"Acosh":           {1: unary(ten.Acosh)},
			"Atanh":           {1: unary(ten.Atanh)},
			"Sigmoid":         {1: unary(ten.Sigmoid)},
			"Softplus":        {1: unary(ten.Softplus)},
			"Softsign":        {1: unary(ten.Softsign)},
			"Mish":            {1: unary(ten.Mish)},
			"HardSwish":       {1: unary(ten.HardSwish)},
			"Sign":            {1: unary(sign)},
			"BitwiseNot":      {1: unary(ten.Not)},
			"Relu":            {1: unary(ten.ReLU)},
			"LeakyRelu":       {1: activation(leakyReLU)},
			"Elu":             {1: activation(elu)},
			"Celu":            {1: activation(celu)},
			"Selu":            {6: activation(selu)},
			"HardSigmoid":     {1: activation(hardSigmoid)},
			"ThresholdedRelu": {1: activation(thresholdedReLU)},
			"Shrink":          {1: activation(shrink)},
			"Swish":           {1: activation(swish(1))},
			"Gelu":            {1: activation(gelu)},
			"PRelu":           {1: prelu},
			"IsNaN":           {1: isNaN},
			"IsInf":           {1: isInf},
			"Add":             {1: add.binary},
			"Sub":             {1: subtract.binary},
			"Mul":             {1: multiply.binary},
			"Div":             {1: divide.binary},
			"Mod":             {1: mod},
			"Pow":             {1: pow},
			"And":             {1: and.binary},
			"Or":              {1: or.binary},
			"Xor":             {1: xor.binary},
			"BitwiseAnd":      {1: and.binary},
			"BitwiseOr":       {1: or.binary},
			"BitwiseXor":      {1: xor.binary},
			"BitShift":        {1: bitShift},
			"Equal":           {1: equal.binary},
			"Less":            {1: less.binary},
			"Greater":         {1: greater.binary},
			"LessOrEqual":     {1: lessOrEqual.binary},
			"GreaterOrEqual":  {1: greaterOrEqual.binary},
			"Min":             {1: minimum.variadic},
			"Max":             {1: maximum.variadic},
			"Sum":             {1: add.variadic},
			"Mean":            {1: mean},
			"Where":           {1: where},
			"Clip":            {1: clipByAttributes, 11: clip},
			"Cast":            {6: cast},
			"CastLike":        {1: castLike},
			"BitCast":         {1: bitCast},

			// op_shape.go and op_pad.go
			"Identity":        {1: identity},
			"Shape":           {1: shapeOf},
			"Size":            {1: sizeOf},
			"Reshape":         {1: reshape},
			"Flatten":         {1: flatten},
			"Squeeze":         {1: squeeze},
			"Unsqueeze":       {1: unsqueeze},
			"Transpose":       {1: transpose},
			"Concat":          {1: concat},
			"Split":           {1: split},
			"Slice":           {1: slice},
			"Expand":          {1: expand},
			"ConstantOfShape": {1: constantOfShape},
			"Tile":            {6: tile},
			"Range":           {1: arange},
			"EyeLike":         {1: eyeLike},
			"Trilu":           {1: trilu},
			"DepthToSpace":    {1: depthToSpace},
			"SpaceToDepth":    {1: spaceToDepth},
			"Pad":             {2: pad},
			"CenterCropPad":   {1: centerCropPad},

			// op_index.go
			"Gather":          {1: gather},
			"GatherElements":  {1: gatherElements},
			"GatherND":        {1: gatherND},
			"Scatter":         {1: scatterElements},
			"ScatterElements": {1: scatterElements},
			"ScatterND":       {1: scatterND},
			"TensorScatter":   {1: tensorScatter},
			"OneHot":          {1: oneHot},
			"ReverseSequence": {1: reverseSequence},
			"NonZero":         {1: nonZero},
			"Compress":        {1: compress},
			"Unique":          {1: unique},
			"TopK":            {1: topK},

			// op_reduce.go
			"ReduceSum":       {1: reduce(ten.SumKeep, &add)},
			"ReduceProd":      {1: reduce(ten.ProdKeep, &multiply)},
			"ReduceMin":       {1: reduce(reduceMin, &minimum)},
			"ReduceMax":       {1: reduce(reduceMax, &maximum)},
			"ReduceMean":      {1: reduce(reduceMean, nil)},
			"ReduceL1":        {1: reduce(reduceL1, nil)},
			"ReduceL2":        {1: reduce(reduceL2, nil)},
			"ReduceSumSquare": {1: reduce(reduceSumSquare, nil)},
			"ReduceLogSum":    {1: reduce(reduceLogSum, nil)},
			"ReduceLogSumExp": {1: reduce(reduceLogSumExp, nil)},
			"ArgMax":          {1: argExtreme(ten.ArgMax)},
			"ArgMin":          {1: argExtreme(ten.ArgMin)},
			"CumSum":          {1: cumulative(ten.CumSum, 0)},
			"CumProd":         {1: cumulative(ten.CumProd, 1)},
			"Softmax":         {1: fromAxis(ten.Softmax), 13: alongAxis(ten.Softmax)},
			"LogSoftmax":      {1: fromAxis(ten.LogSoftmax), 13: alongAxis(ten.LogSoftmax)},
			"Hardmax":         {1: fromAxis(hardmax), 13: alongAxis(hardmax)},

			// op_linear.go, op_conv.go and op_pool.go
			"MatMul":              {1: matMul},
			"Gemm":                {1: gemm},
			"Einsum":              {1: einsum},
			"Det":                 {1: unary(func(x ten) ten { return wide(x).Det() })},
			"Conv":                {1: conv},
			"ConvTranspose":       {1: convTranspose},
			"CausalConvWithState": {1: causalConvWithState},
			"DeformConv":          {1: deformConv},
			"Col2Im":              {1: col2Im},
			"MaxPool":             {1: maxPool},
			"AveragePool":         {1: averagePool},
			"LpPool":              {2: lpPool},
			"GlobalMaxPool":       {1: unary(globalMax)},
			"GlobalAveragePool":   {1: unary(globalAverage)},
			"GlobalLpPool":        {2: activation(globalLp)},
			"MaxUnpool":           {1: maxUnpool},

			// op_norm.go and op_loss.go
			"BatchNormalization":           {1: batchNorm},
			"InstanceNormalization":        {1: instanceNorm},
			"GroupNormalization":           {1: groupNorm},
			"LayerNormalization":           {1: layerNorm},
			"RMSNormalization":             {1: rmsNorm},
			"SimplifiedLayerNormalization": {1: rmsNorm}, // ONNX Runtime's
			"LpNormalization":              {1: activation(lpNormalization)},
			"MeanVarianceNormalization":    {9: activation(meanVarianceNormalization)},
			"LRN":                          {1: activation(localResponseNorm)},
			"NegativeLogLikelihoodLoss":    {1: negativeLogLikelihood},
			"SoftmaxCrossEntropyLoss":      {1: softmaxCrossEntropy},

			// op_resize.go, op_sample.go and op_suppress.go
			"Upsample":          {7: upsample},
			"Resize":            {10: upsample, 11: resize},
			"AffineGrid":        {1: affineGrid},
			"GridSample":        {1: gridSample},
			"RoiAlign":          {1: roiAlign},
			"NonMaxSuppression": {1: nonMaxSuppression},

			// op_signal.go and op_ngrams.go
			"HannWindow":      {1: cosineWindow(0.5, -0.5)},
			"HammingWindow":   {1: cosineWindow(25.0/46, -21.0/46)},
			"BlackmanWindow":  {1: cosineWindow(0.42, -0.5, 0.08)},
			"DFT":             {1: dft},
			"STFT":            {1: stft},
			"MelWeightMatrix": {1: melWeightMatrix},
			"TfIdfVectorizer": {1: tfIdf},

			// op_recurrent.go and op_attention.go
			"RNN":             {1: rnn},
			"GRU":             {1: gru},
			"LSTM":            {1: lstm},
			"Attention":       {23: attention},
			"RotaryEmbedding": {23: rotaryEmbedding},
			"LinearAttention": {27: linearAttention},

			// op_quantize.go
			"QuantizeLinear":        {1: quantizeLinear},
			"DequantizeLinear":      {1: dequantizeLinear},
			"DynamicQuantizeLinear": {1: dynamicQuantizeLinear},
			"MatMulInteger":         {1: matMulInteger(tensor.Int32)},
			"QLinearMatMul":         {1: qLinearMatMul},
			"ConvInteger":           {1: convInteger(tensor.Int32)},
			"QLinearConv":           {1: qLinearConv},

			// op_random.go
			"RandomNormal":      {1: random(normal)},
			"RandomNormalLike":  {1: random(normal)},
			"RandomUniform":     {1: random(uniform)},
			"RandomUniformLike": {1: random(uniform)},
			"Bernoulli":         {1: bernoulli},
			"Multinomial":       {1: multinomial},
			"Dropout":           {1: dropout},

			// op_control.go and op_sequence.go
			"If":                 {1: ifThenElse},
			"Loop":               {1: loop},
			"Scan":               {8: batchedScan, 9: scan},
			"SequenceEmpty":      {1: sequenceConstruct},
			"SequenceConstruct":  {1: sequenceConstruct},
			"SequenceLength":     {1: sequenceLength},
			"SequenceAt":         {1: sequenceAt},
			"SequenceInsert":     {1: sequenceInsert},
			"SequenceErase":      {1: sequenceErase},
			"SplitToSequence":    {1: splitToSequence},
			"ConcatFromSequence": {1: concatFromSequence},
			"SequenceMap":        {1: sequenceMap},
			"Optional":           {1: optional},
			"OptionalHasElement": {1: optionalHasElement},
			"OptionalGetElement": {1: optionalGetElement},
		},
		"ai.onnx.preview": {"FlexAttention": {1: flexAttention}},
		"ai.onnx.ml": {
			// op_features.go
			"Scaler":                {1: scaler},
			"Normalizer":            {1: normalizer},
			"Binarizer":             {1: binarizer},
			"Imputer":               {1: imputer},
			"OneHotEncoder":         {1: oneHotEncoder},
			"LabelEncoder":          {2: labelEncoder},
			"CategoryMapper":        {1: categoryMapper},
			"ArrayFeatureExtractor": {1: arrayFeatureExtractor},
			"FeatureVectorizer":     {1: featureVectorizer},
			"ZipMap":                {1: zipMap},

			// op_predict.go, op_svm.go and op_trees.go
			"LinearRegressor":        {1: linearRegressor},
			"LinearClassifier":       {1: linearClassifier},
			"SVMRegressor":           {1: svmRegressor},
			"SVMClassifier":          {1: svmClassifier},
			"TreeEnsembleRegressor":  {1: treeRegressor},
			"TreeEnsembleClassifier": {1: treeClassifier},
			"TreeEnsemble":           {1: treeEnsemble},
		},
		"com.microsoft": {
			// op_microsoft.go
			"Gelu":                             {1: unary(ten.GELU)},
			"BiasGelu":                         {1: biased(ten.GELU)},
			"FastGelu":                         {1: biased(ten.GELUTanh)},
			"QuickGelu":                        {1: activation(swish(1.702))},
			"FusedConv":                        {1: fusedConv},
			"FusedGemm":                        {1: fusedGemm},
			"FusedMatMul":                      {1: fusedMatMul},
			"SkipLayerNormalization":           {1: skipLayerNorm},
			"SkipSimplifiedLayerNormalization": {1: skipRMSNorm},
			"EmbedLayerNormalization":          {1: embedLayerNorm},

			// op_microsoft_attention.go
			"Attention":           {1: packedAttention},
			"QAttention":          {1: qAttention},
			"MultiHeadAttention":  {1: multiHeadAttention},
			"GroupQueryAttention": {1: groupQueryAttention},
			"RotaryEmbedding":     {1: rotaryEmbeddingByPositions},

			// op_microsoft_quantize.go
			"QuantizeLinear":           {1: quantizeLinear},
			"DequantizeLinear":         {1: dequantizeLinear},
			"QLinearAdd":               {1: qLinear(add.variadic, 2)},
			"QLinearMul":               {1: qLinear(multiply.variadic, 2)},
			"QLinearSigmoid":           {1: qLinear(unary(ten.Sigmoid), 1)},
			"QLinearLeakyRelu":         {1: qLinear(activation(leakyReLU), 1)},
			"QLinearAveragePool":       {1: qLinear(channelsFirst(averagePool), 1)},
			"QLinearGlobalAveragePool": {1: qLinear(channelsFirst(unary(globalAverage)), 1)},
			"QLinearSoftmax":           {1: qLinearSoftmax},
			"QLinearConcat":            {1: qLinearConcat},
			"QLinearWhere":             {1: qLinearWhere},
			"QGemm":                    {1: qGemm},
			"MatMulIntegerToFloat":     {1: matMulIntegerToFloat},
			"DynamicQuantizeMatMul":    {1: dynamicQuantizeMatMul},
			"DynamicQuantizeLSTM":      {1: dynamicQuantizeLSTM},
			"MatMulNBits":              {1: matMulNBits},
			"GatherBlockQuantized":     {1: gatherBlockQuantized},
		},
	}
}
