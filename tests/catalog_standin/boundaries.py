"""The geoBoundaries API, for the first level of its gbOpen release, with simulated outlines."""

import shapely
from shapely.geometry import mapping

from tests.catalog_standin.messages import Reply, json_reply, not_found


class Boundaries:
    def __init__(self, url):
        self.url = url
        self.countries = {}
        self.outlines = {}

    def add(self, iso3, name, provinces, metadata):
        if isinstance(provinces, dict):
            provinces = [_feature(iso3, n, *pair) for n, pair in enumerate(provinces.items(), 1)]
        stem = f"{iso3}/ADM1/geoBoundaries-{iso3}-ADM1"
        links = {"gjDownloadURL": "", "simplifiedGeometryGeoJSON": "_simplified"}
        # The service gives every value as text, and "nan" for none.
        self.countries[iso3] = {
            "boundaryID": f"{iso3}-ADM1-00000001",
            "boundaryName": name,
            "boundaryISO": iso3,
            "boundaryYearRepresented": "2019",
            "boundaryType": "ADM1",
            "boundaryCanonical": "Unknown",
            "boundarySource": "Simulated outlines",
            "boundaryLicense": "Public Domain",
            "licenseDetail": "nan",
            "licenseSource": "nan",
            "boundarySourceURL": "nan",
            "buildDate": "Dec 12, 2023",
            "admUnitCount": str(len(provinces)),
            **{key: f"{self.url}/raw/{stem}{end}.geojson" for key, end in links.items()},
            **metadata,
        }
        crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}
        for end in links.values():
            outlines = {"type": "FeatureCollection", "crs": crs, "features": provinces}
            self.outlines[f"{stem}{end}.geojson"] = outlines

    def answer(self, route):
        match route.split("/"):
            case ["api", "current", "gbOpen", "ALL", "ADM1" | "ALL"]:
                return json_reply([self.countries[iso3] for iso3 in sorted(self.countries)])
            case ["api", "current", "gbOpen", iso3, "ADM1"] if iso3 in self.countries:
                return json_reply(self.countries[iso3])
            case ["api", "current", "gbOpen", iso3, "ALL"] if iso3 in self.countries:
                return json_reply([self.countries[iso3]])
            case ["raw", *rest]:  # GitHub sends large files from another host
                return Reply(302, headers={"Location": "/".join([self.url, "media", *rest])})
            case ["media", *rest] if "/".join(rest) in self.outlines:
                return json_reply(self.outlines["/".join(rest)], kind="application/octet-stream")
        return not_found()


def _feature(iso3, number, name, outline):
    properties = {"shapeName": name, "shapeISO": "", "shapeID": f"{iso3}B{number:014}"}
    return {
        "type": "Feature",
        "properties": properties | {"shapeGroup": iso3, "shapeType": "ADM1"},
        "geometry": outline if isinstance(outline, dict) else mapping(shapely.box(*outline)),
    }
