// What each layer measures, and why it may be blank.

import { data } from "../page/data.js";
import { t } from "../page/text.js";

// Off Ascend there is no CANN: the middle layer is the runtime's launch calls.
const layerKey = (layer) => `report.${layer === "cann" && data.platform !== "ascend" ? "runtime" : layer}`;

export const layerName = (layer) => t(layerKey(layer));
export const layerMeaning = (layer) => t(`${layerKey(layer)}.meaning`);

/**
 * Why a layer is blank. It claims no more than the other layers' presence proves.
 * @param {string} layer
 * @param {{ layers: string[] }} [marker] One of `data.names`, if the view is of one marker.
 */
export const layerAbsence = (layer, marker) => t(absenceKey(layer, marker), { layer: layerName(layer) });

function absenceKey(layer, marker) {
  const inRun = data.layers.includes(layer);
  if (!inRun && layer !== "framework" && data.platform === "cpu") return "report.absent.cpu_only";
  if (!marker) return inRun ? "report.absent.selection" : absentFromRun(layer);
  if (marker.layers.includes(layer)) return "report.absent.selection";
  if (layer === "framework") return inRun ? "report.absent.framework_of_marker" : absentFromRun(layer);
  // An MSTX marker always has a CANN time, so one without is an annotation, which is timed by what it launched.
  const launched = marker.layers.includes("cann") || marker.layers.includes("device");
  if (!launched) return data.layers.includes("cann") ? "report.absent.launched_nothing" : absentFromRun(layer);
  if (!inRun) return absentFromRun(layer);
  if (layer === "cann") return "report.absent.launch_record";
  return data.platform === "ascend" ? "report.absent.stream" : "report.absent.no_kernel";
}

function absentFromRun(layer) {
  if (layer === "framework") return "report.absent.framework";
  if (data.platform !== "ascend") return "report.absent.gpu_activity";
  return layer === "device" && data.layers.includes("cann") ? "report.absent.device" : "report.absent.npu_activity";
}
